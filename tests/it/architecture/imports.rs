//! Resolves the paths in Rust source files to the files that define what they name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use itertools::Itertools;

/// A path from the crate root, without `crate`. A file is identified by the path of its module.
pub type ModulePath = Vec<String>;

/// For each file, the other files whose items it uses. A re-export is not a use, and a use through
/// a re-export is a use of the defining file.
pub type ImportGraph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

const VISIBILITIES: [&str; 4] = ["", "pub ", "pub(crate) ", "pub(super) "];

#[derive(Default)]
struct SourceFile {
    /// The path that each `use` binds to a name, as written.
    bindings: BTreeMap<String, ModulePath>,
    /// Every path outside a re-export, as written.
    used_paths: Vec<ModulePath>,
}

/// Reads the `.rs` files under `directory`, which is the module `module`.
pub fn read_sources(directory: &Path, module: &[String]) -> Vec<(ModulePath, String)> {
    let mut sources = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let child = [module, &[stem.to_owned()]].concat();
        if path.is_dir() {
            sources.extend(read_sources(&path, &child));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let is_root = ["mod", "lib"].contains(&stem);
            let text = fs::read_to_string(&path).unwrap();
            sources.push((if is_root { module.to_vec() } else { child }, text));
        }
    }
    sources
}

pub fn build_import_graph(sources: &[(ModulePath, String)]) -> ImportGraph {
    let files: BTreeMap<_, _> =
        sources.iter().map(|(module, text)| (module.clone(), parse_source(text))).collect();
    let find_imports = |module: &ModulePath| {
        let paths = files[module].used_paths.iter();
        let targets = paths.filter_map(|path| resolve_path(&files, module.clone(), path, true));
        targets.filter(|target| target != module).collect()
    };
    files.keys().map(|module| (module.clone(), find_imports(module))).collect()
}

/// Returns the files of `graph` that are in a cycle, or between two cycles.
pub fn find_cyclic_files(mut graph: ImportGraph) -> Vec<String> {
    loop {
        let is_acyclic = |file: &&ModulePath| {
            !graph[*file].iter().any(|import| graph.contains_key(import))
                || !graph.values().any(|imports| imports.contains(*file))
        };
        let Some(file) = graph.keys().find(is_acyclic).cloned() else {
            return graph.keys().map(|file| file.join("::")).collect();
        };
        graph.remove(&file);
    }
}

/// Parses `text` up to its inline test module, without comments.
fn parse_source(text: &str) -> SourceFile {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let mut lines = lines.map(str::trim).filter(|line| !line.starts_with("//"));
    let mut file = SourceFile::default();
    while let Some(line) = lines.next() {
        let visibility = line.split_once("use ").map(|(prefix, _)| prefix);
        let Some(visibility) = visibility.filter(|text| VISIBILITIES.contains(text)) else {
            let words = line
                .split(|character: char| !character.is_alphanumeric() && !"_:".contains(character));
            file.used_paths.extend(words.map(split_path));
            continue;
        };
        let mut tree = line[visibility.len() + "use ".len()..].to_owned();
        while !tree.ends_with(';') {
            tree += lines.next().unwrap();
        }
        for (name, path) in expand_use_tree(tree.trim_end_matches(';')) {
            file.used_paths.extend(visibility.is_empty().then(|| path.clone()));
            file.bindings.insert(name, path);
        }
    }
    file
}

fn split_path(text: &str) -> ModulePath {
    text.split(':').map(str::trim).filter(|segment| !segment.is_empty()).map_into().collect()
}

/// Returns each name that `tree` binds, with its path. Groups must not be nested.
fn expand_use_tree(tree: &str) -> Vec<(String, ModulePath)> {
    let (prefix, group) = tree.split_once('{').unwrap_or(("", tree));
    assert!(!group.contains('{'), "nested group in `use {tree}`");
    let entries = group.trim_end_matches('}').split(',').filter(|entry| !entry.trim().is_empty());
    let expand_entry = |entry: &str| {
        let (entry, alias) =
            entry.split_once(" as ").map_or((entry, None), |(path, alias)| (path, Some(alias)));
        let mut path = [split_path(prefix), split_path(entry)].concat();
        path.pop_if(|segment| segment == "self");
        (alias.unwrap_or(path.last().unwrap()).to_owned(), path)
    };
    entries.map(expand_entry).collect()
}

/// Returns the file that defines `path` as seen from `module`, or `None` if `path` names a module
/// or nothing in this crate. `is_first_segment` is true until a segment has been resolved.
fn resolve_path(
    files: &BTreeMap<ModulePath, SourceFile>,
    mut module: ModulePath,
    path: &[String],
    is_first_segment: bool,
) -> Option<ModulePath> {
    let (segment, remaining_segments) = path.split_first()?;
    let child = [&module[..], &path[..1]].concat();
    match segment.as_str() {
        "crate" => module.clear(),
        "super" => _ = module.pop(),
        "self" => {}
        _ if !remaining_segments.is_empty() && files.contains_key(&child) => module = child,
        _ => {
            return match files.get(&module)?.bindings.get(segment) {
                // A single word is already counted through its `use`, and may be a local variable.
                Some(_) if is_first_segment && remaining_segments.is_empty() => None,
                Some(bound_path) if bound_path[0] != *segment || files.contains_key(&child) => {
                    resolve_path(
                        files,
                        module,
                        &[&bound_path[..], remaining_segments].concat(),
                        true,
                    )
                }
                Some(_) => None,
                None => (!is_first_segment && !files.contains_key(&child)).then_some(module),
            };
        }
    }
    resolve_path(files, module, remaining_segments, false)
}

#[test]
fn cycles_are_found_through_reexports_module_imports_and_inline_paths() {
    let find_cycle = |last_file: &str| {
        let sources = [
            ("", "pub mod a;\npub mod b;"),
            ("a", "mod inner;\npub use inner::Item;"),
            ("a::inner", "use crate::{b, c};\nfn call() { b::run() }"),
            ("b", "pub fn run() { super::c::stop() }"),
            ("c", last_file),
        ];
        let sources = sources.map(|(module, text)| (split_path(module), text.to_owned()));
        find_cyclic_files(build_import_graph(&sources))
    };
    assert_eq!(find_cycle("use crate::a::{\n    Item,\n};"), ["a::inner", "b", "c"]);
    assert_eq!(find_cycle("// crate::a::Item\nuse std::fmt;"), [""; 0]);
}
