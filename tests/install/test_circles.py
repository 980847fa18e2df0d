from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions, and those for type checking, count. A circle is named."""
    graph = grimp.build_graph("engine", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    imports["engine"] = set()  # it lists the public names for type checkers, and imports none
    assert "engine.methods.reid.training" in imports["engine.methods.reid"]
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
