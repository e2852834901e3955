//! Keeps the docs in step with the code.

mod sources;

use std::collections::BTreeSet;

#[test]
fn the_table_on_the_page_of_flux_links_every_method_once() {
    let rows = include_str!("../src/flux/value.rs").lines().filter(|line| line.contains("/// | "));
    let links = rows.flat_map(|row| row.split("[`").skip(1));
    let mut listed = Vec::new();
    for (name, target) in links.map(|link| link.split_once("`]").unwrap()) {
        // A method behind a feature has an anchor, since a path would not resolve without it.
        let targets = [format!("(Self::{name})"), format!("(#method.{name})")];
        assert!(targets.iter().any(|right| target.starts_with(right)), "the link of `{name}`");
        listed.push(name.to_owned());
    }
    let methods = BTreeSet::from_iter(sources::flux_methods().into_iter().map(|found| found.name));
    let unique = BTreeSet::from_iter(listed.iter().cloned());
    assert_eq!(Vec::from_iter(methods.symmetric_difference(&unique)), [""; 0]);
    assert_eq!(listed.len(), unique.len(), "a method is listed twice");
}

#[test]
fn no_example_hides_a_line_that_a_paste_needs() {
    for path in sources::files("src") {
        let (code, mut in_example) = (std::fs::read_to_string(&path).unwrap(), false);
        let comments = code.lines().map(str::trim_start);
        for line in
            comments.filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")))
        {
            in_example ^= line.starts_with(" ```");
            assert!(!(in_example && line.trim_start().starts_with("# ")), "{path:?}:{line}");
        }
    }
}
