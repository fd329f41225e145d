"""What the readers of Kubernetes' own kinds share."""

from msgspec import Struct


class Excerpt(Struct, rename="camel"):
    """The keys that fairlog reads of a mapping that has many more."""


class Metadata(Excerpt):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
