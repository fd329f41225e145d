pytest_plugins = ["tests.servers.fixtures", "tests.service.running"]
