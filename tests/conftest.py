from fairlog.domain.build import is_compiled

pytest_plugins = ["tests.servers.fixtures", "tests.service.running"]
collect_ignore = [] if is_compiled() else ["compiled"]
