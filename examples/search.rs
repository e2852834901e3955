//! Search as you type, on virtual time: wait for a pause, skip repeats, and drop a search as soon
//! as a newer one starts.

use creditflow::testkit::{at, ms, timeline};
use creditflow::{Flux, Mono, sleep};

async fn search(query: &str) -> Vec<&'static str> {
    sleep(ms(400)).await;
    ["react", "reactor", "read", "rust"]
        .into_iter()
        .filter(|word| word.starts_with(query))
        .collect()
}

fn main() {
    let typed =
        at([(0, "r"), (80, "re"), (400, "rea"), (450, "reac"), (1300, "react"), (1350, "reac")]);
    let results = typed
        .chain(Flux::never())
        .debounce(ms(200))
        .distinct_until_changed()
        .switch_map(|query| Mono::from_future(search(query)))
        .take_until(sleep(ms(3000)));

    // The search for "re" was dropped at 650 ms, and going back to "reac" started no new one.
    let shown = timeline(results);
    println!("{shown:?}");
    assert_eq!(shown, [(1050, vec!["react", "reactor"])]);
}
