"""import-linter holds the packages' order. This holds the modules within a package."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("sandgym", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "sandgym.envs.session" in imports["sandgym.envs.env"]
    graphlib.TopologicalSorter(imports).prepare()  # Its error lists the circle.
