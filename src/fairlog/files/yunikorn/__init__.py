"""A YuniKorn `queues.yaml` to manifests: `reading` takes it apart, and `writing` builds them."""
