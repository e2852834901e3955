//! Sets creditflow beside the fastest crates that do the same job, and prints one Markdown table.
//!
//! `cargo bench --bench peers -- ["PART OF A NAME;ANOTHER"] [--chart FILE.svg]`

#[macro_use]
mod harness;
mod chart;
mod crossing;
mod operators;
mod scale;

fn main() {
    let mut arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let chart = arguments
        .iter()
        .position(|argument| argument == "--chart")
        .map(|at| arguments.drain(at..at + 2).next_back().unwrap());
    let mut table = harness::Table::new(arguments.pop().unwrap_or_default());
    operators::goals(&mut table);
    crossing::goals(&mut table);
    operators::families(&mut table);
    operators::consumers(&mut table);
    crossing::variations(&mut table);
    scale::items_and_executors(&mut table);
    scale::sizes(&mut table);
    scale::crowds(&mut table);
    scale::latency(&mut table);
    scale::idle(&table);
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(&table.goals)).unwrap();
    }
}
