//! Reads the crate's own files, for the tests that keep the docs in step with them.
#![allow(dead_code)]

use std::path::{Path, PathBuf};

/// Every file below a folder of the crate.
pub fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(path) } else { vec![path] }).collect()
}

pub struct Method {
    pub name: String,
    pub has_self: bool,
}

/// The public methods and constructors of `Flux`, whatever feature they need.
pub fn flux_methods() -> Vec<Method> {
    let mut methods = Vec::new();
    for path in files("src") {
        let code = std::fs::read_to_string(path).unwrap().replace("pub async fn", "pub fn");
        for block in code.split("\nimpl").skip(1) {
            let (head, body) = block.split_once('{').unwrap();
            let is_flux = head.contains(" Flux<") && !head.contains(" for Flux<");
            let body = body.split("\n}").next().filter(|_| is_flux).unwrap_or_default();
            for rest in body.split("\n    pub fn ").skip(1) {
                let name = rest.split(['<', '(']).next().unwrap().to_owned();
                let signature = rest.split('{').next().unwrap();
                let has_self = signature.contains("self,") || signature.contains("self)");
                methods.push(Method { name, has_self });
            }
        }
    }
    methods
}
