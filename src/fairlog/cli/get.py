"""`fairlog get`: the views, as tables or as data."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from fairlog.api import routes
from fairlog.cli import tables
from fairlog.cli.options import Format, Output
from fairlog.cli.output import note, print_data, print_item
from fairlog.cli.sending import with_client
from fairlog.client.blocking import Client
from fairlog.client.names import split_name
from fairlog.domain.errors import quoted
from fairlog.domain.events import DEFAULT_NAMESPACE
from fairlog.projections.views import Page, WorkloadState
from fairlog.streams.errors import NotFound

KINDS = {
    "queues": ("queue", "clusterqueues", "clusterqueue", "cq"),
    "cohorts": ("cohort", "tree"),
    "workloads": ("workload", "wl", "jobs", "job"),
    "nodes": ("node", "no"),
    "pools": ("pool",),
    "manifests": ("manifest", "config"),
}


@with_client
def get(
    client: Client,
    kind: Annotated[
        str,
        typer.Argument(metavar="KIND", help=", ".join(KINDS), autocompletion=lambda: list(KINDS)),
    ],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this one.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace's workloads."),
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Ignore -n and its variable.")
    ] = False,
    cluster_queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this ClusterQueue's workloads.")
    ] = None,
    state: Annotated[
        WorkloadState | None,
        typer.Option(case_sensitive=False, help="Only workloads in this state."),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only workloads with pods on this node.")
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """List what a pool has. Cohorts are drawn as a tree, with their queues.

    Workloads of all namespaces are listed unless -n is given; those that ended lately, only with
    --state Ended or by name.

    Examples:
      fairlog get cohorts
      fairlog get workloads -n vision --state Pending
      fairlog get workload vision/train-1 -o yaml
      fairlog get nodes -o json
      fairlog get manifests > backup.yaml
    """
    kind, slash, rest = kind.partition("/")
    if slash and name:
        raise typer.BadParameter("give KIND NAME or KIND/NAME")
    kind, name = _kind(kind), name or rest or None
    found: Any
    items: list[Any]
    if kind == "manifests":
        _print_manifests(client, name, output)
        return
    if kind == "pools":
        items = [pool for pool in client.pools() if name in (None, pool.name)]
        if name and not items:
            raise NotFound(f"there is no pool {quoted(name)}")
        found = items[0] if name else {"items": items}
    elif name:
        found = _one(client, kind, name, namespace)
        items = [found]
    else:
        scope = None if all_namespaces else namespace
        listings: dict[str, Callable[[], Page[Any]]] = {
            "queues": client.queues,
            "cohorts": client.cohorts,
            "nodes": client.nodes,
            "workloads": lambda: client.workloads(
                namespace=scope, queue=cluster_queue, state=state, node=node
            ),
        }
        found = listings[kind]()
        items = found.items

    if output is not Format.TABLE:
        print_data(found, output)
    elif not items:
        note(f"no {kind} found" if kind == "pools" else f"no {kind} found in pool {client.pool}")
    elif kind == "cohorts":
        cohorts = client.cohorts().items if name else items
        tables.print_tree(cohorts, client.queues().items, name)
    else:
        tables.PRINTERS[kind](items)


def _kind(word: str) -> str:
    for kind, others in KINDS.items():
        if word.lower() in (kind, *others):
            return kind
    raise typer.BadParameter(f"{quoted(word)} is none of {', '.join(KINDS)}")


def _one(client: Client, kind: str, name: str, namespace: str | None) -> Any:
    if kind == "workloads":
        return client.workload("/".join(split_name(name, namespace or DEFAULT_NAMESPACE))).item
    route = {"queues": routes.QUEUE, "cohorts": routes.COHORT, "nodes": routes.NODE}[kind]
    return client.fetch(route, name=name).item


def _print_manifests(client: Client, name: str | None, output: Format) -> None:
    """In a form that `apply -f` takes."""
    objects = client.fetch(routes.MANIFESTS).objects
    objects = [o for o in objects if name in (None, (o.get("metadata") or {}).get("name"))]
    if name and not objects:
        raise NotFound(f"pool {client.pool} has no manifest named {quoted(name)}")
    if output is Format.JSON:
        print_data({"apiVersion": "v1", "kind": "List", "items": objects}, output)
        return
    for manifest in objects:
        print_item(manifest, Format.YAML)
