//! Writes the JavaScript bindings of a module: `bindgen MODULE DIRECTORY`.

use std::error::Error;
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, directory] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: bindgen MODULE DIRECTORY".into());
    };
    Ok(Bindgen::new().input_path(module).web(true)?.generate(directory)?)
}
