"""The proxy's modules import each other in one direction only."""

import graphlib

import grimp


def test_the_proxy_has_no_import_cycle():
    """grimp also counts an import under TYPE_CHECKING or inside a function."""
    graph = grimp.build_graph("tripup", cache_dir=None)
    modules = graph.find_descendants("tripup.proxy")
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert "tripup.proxy.ledger" in imports["tripup.proxy.session"]
    graphlib.TopologicalSorter(imports).prepare()  # its CycleError lists the modules of a cycle
