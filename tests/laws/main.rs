//! Checks the laws on every line of `table.rs`. Most checks are those of `testkit::Laws`.

mod extremes;
mod reentry;
#[cfg(feature = "tokio")]
mod runtimes;
#[path = "../sources/mod.rs"]
mod sources;
mod table;

use creditflow::Flux;
use creditflow::testkit::{Laws, Script, Verifier, VirtualTime, ms};
use futures::FutureExt;
use table::{Op, operators, sources};

fn laws(op: &Op) -> Laws {
    type Exception = (bool, fn(Laws) -> Laws);
    let exceptions: [Exception; 8] = [
        (op.lossy, Laws::lossy),
        (op.needs_completion, Laws::needs_completion),
        (op.own_end, Laws::own_end),
        (op.input_waits, Laws::input_waits),
        (op.opaque, Laws::opaque),
        (op.bridged, Laws::bridged),
        (op.ends_grace, Laws::ends_grace),
        (!op.name.starts_with("f.") || op.name.contains("with_window"), Laws::own_window),
    ];
    let laws = Laws::of(op.build).shows(op.shows).reads(op.reads);
    exceptions
        .into_iter()
        .filter(|(applies, _)| *applies)
        .fold(laws, |laws, (_, except)| except(laws))
}

fn check(ops: impl Iterator<Item = Op>) {
    let broken = ops.filter_map(|op| Some(format!("{}: {}", op.name, laws(&op).check().err()?)));
    let broken = Vec::from_iter(broken);
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

// Two halves, so that two cores share the work.
#[test]
fn the_even_lines_obey_the_laws() {
    check(operators().into_iter().step_by(2));
}

#[test]
fn the_odd_lines_obey_the_laws() {
    check(operators().into_iter().skip(1).step_by(2));
}

#[test]
fn sources_wait_for_demand_and_stay_ended() {
    for op in sources() {
        let time = VirtualTime::new();
        let source = || (op.build)(Flux::never().fallible().boxed(), time.clone());
        Verifier::on(&time, source()).expect_silence(ms(100));
        let mut items = 0;
        let counted =
            Verifier::on(&time, source().inspect(|_| items += 1)).request(2).advance(ms(100));
        drop(counted);
        assert_eq!(items, if op.own_end { 1 } else { 2 }, "{}", op.name);
        if op.own_end {
            let mut flux = source().take_until(creditflow::sleep(ms(900)));
            time.block_on(async {
                while flux.next().await.is_some() {}
                assert!(flux.next().await.is_none() && flux.next().await.is_none());
            });
        }
    }
}

#[test]
fn take_drops_its_input_with_the_last_item() {
    let script = Script::<u8>::new();
    script.extend([1, 2]);
    let mut last = script.flux().boxed_local().take(1);
    assert!(last.next().now_or_never().is_some() && script.is_cancelled());
}

#[test]
fn every_operator_is_in_the_table() {
    // Terminals are what the laws are checked through, and a thread cannot run on virtual time.
    let elsewhere =
        ["terminals.rs", "by_hand.rs", "by_ref", "from_blocking_iter", "error", "subscribe"];
    let futures_terminals = "unzip for_each_concurrent try_for_each_concurrent try_next try_collect try_concat try_any try_all";
    let elsewhere = Vec::from_iter(elsewhere.into_iter().chain(futures_terminals.split(' ')));
    let table = [include_str!("table.rs"), include_str!("main.rs")].concat();
    let files =
        ["flux", "mono", "push", "hot", "jobs"].map(|dir| sources::files(format!("src/{dir}")));
    let mut checked = 0;
    for path in files.concat() {
        let (text, mut in_flux) = (std::fs::read_to_string(&path).unwrap(), false);
        for line in text.lines() {
            if line.starts_with("impl") {
                in_flux = line.contains(" Flux<");
            } else if line.starts_with("    Flux<") {
                in_flux = true;
            }
            let Some(rest) = line.strip_prefix("    pub fn ").filter(|_| in_flux) else { continue };
            let name = rest.split(['<', '(']).next().unwrap();
            let listed = [".", "::"].iter().any(|dot| {
                ["(", "::<"].iter().any(|call| table.contains(&format!("{dot}{name}{call}")))
            });
            assert!(
                listed || elsewhere.iter().any(|other| *other == name || path.ends_with(other)),
                "`{name}` is missing"
            );
            checked += 1;
        }
    }
    assert!(checked > 130, "only {checked} methods were found");
}
