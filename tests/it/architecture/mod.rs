//! The source follows the dependency rules in `docs/architecture.md`.

mod imports;

use std::fs;
use std::path::Path;

use imports::{ImportGraph, build_import_graph, find_cyclic_files, read_sources};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Returns each module in the documented table, in order, with the modules that it may use.
fn read_dependency_table() -> Vec<(String, Vec<String>)> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let parse_names = |cell: &str| cell.split('`').skip(1).step_by(2).map(str::to_owned).collect();
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    rows.map(|(module, cells)| (module.to_owned(), parse_names(cells.split('|').nth(1).unwrap())))
        .collect()
}

fn load_import_graph() -> ImportGraph {
    build_import_graph(&read_sources(&Path::new(ROOT).join("src"), &[]))
}

#[test]
fn each_module_uses_exactly_the_documented_modules() {
    let graph = load_import_graph();
    let table = read_dependency_table();
    let mut errors = Vec::new();
    for file in graph.keys().filter(|file| file.len() == 1 && file[0] != "main") {
        let module = &file[0];
        let files = graph.iter().filter(|(file, _)| file.first() == Some(module));
        let mut used_modules: Vec<_> =
            files.flat_map(|(_, imports)| imports).filter_map(|import| import.first()).collect();
        used_modules.retain(|&name| name != module && (name != "model" || module == "simulator"));
        used_modules.sort();
        used_modules.dedup();
        let row = table.iter().find(|(name, _)| name == module);
        if row.is_none_or(|(_, documented_modules)| {
            !documented_modules.iter().eq(used_modules.iter().copied())
        }) {
            errors.push(format!("{module} uses {used_modules:?}, but its row is {row:?}"));
        }
    }
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
fn each_module_uses_only_modules_above_it_in_the_table() {
    let table = read_dependency_table();
    assert!(!table.is_empty());
    for (index, (module, dependencies)) in table.iter().enumerate() {
        for dependency in dependencies {
            let is_above = table[..index].iter().any(|(name, _)| name == dependency);
            assert!(is_above, "{module} uses {dependency}");
        }
    }
}

#[test]
fn scheduler_sources_and_ingest_have_no_import_cycle() {
    let mut graph = load_import_graph();
    graph.retain(|file, _| {
        file.first().is_some_and(|module| ["scheduler", "sources", "ingest"].contains(&&**module))
    });
    assert!(graph.values().any(|imports| imports.iter().any(|file| graph.contains_key(file))));
    assert_eq!(find_cyclic_files(graph), [""; 0]);
}
