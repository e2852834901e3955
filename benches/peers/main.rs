//! Sets creditflow beside the fastest crates that do the same job, and prints Markdown tables.
//!
//! `cargo bench --bench peers -- ["PART OF A NAME;ANOTHER"] [--chart FILE.svg]`
//!
//! A row that is under its floor is marked. A section's title selects all of its rows.

#[macro_use]
mod harness;
mod chart;
#[macro_use]
mod crossing;
mod everyday;
mod interfaces;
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
    println!(
        "# All figures\n\nThe benchmark prints this page. [Performance](performance.md) has the method."
    );
    table.section("Everyday work");
    everyday::rows(&mut table);
    let everyday = std::mem::take(&mut table.ratios);
    if !everyday.is_empty() {
        let mean =
            everyday.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / everyday.len() as f64;
        println!("\nThe geometric mean of these {} ratios is {:.2}.", everyday.len(), mean.exp());
    }
    table.section("Bare loops");
    operators::floors(&mut table);
    crossing::floors(&mut table);
    table.section("Wrappers");
    operators::wrappers(&mut table);
    table.section("Each way of reading");
    interfaces::rows(&mut table);
    table.section("Other operators, items, executors and sizes");
    operators::families(&mut table);
    operators::consumers(&mut table);
    crossing::variations(&mut table);
    scale::items_and_executors(&mut table);
    scale::sizes(&mut table);
    scale::crowds(&mut table);
    scale::latency(&mut table);
    scale::idle(&table);
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(&everyday)).unwrap();
    }
}
