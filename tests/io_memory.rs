//! A connection gives back the room that a long line needed. One test, as the counts are global.
#![cfg(feature = "io")]

use creditflow::io::{self, Bytes, MAX_FRAME};
use creditflow::testkit::ms;
use creditflow::{BoxFlux, Error, Flux, timeout};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;
use std::pin::pin;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::LinesCodec;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const LONG: usize = 4 << 20;

type Chunks = BoxFlux<'static, Bytes, std::io::Error>;

/// Turns chunks into the length of each frame.
type Split = fn(Chunks) -> BoxFlux<'static, usize, Error>;

/// One long frame, a short one, and the start of a third.
fn lines(long: usize) -> Vec<u8> {
    [&vec![b'x'; long][..], b"\nab\nhal"].concat()
}

fn frames(long: usize) -> Vec<u8> {
    [&(long as u32).to_be_bytes()[..], &vec![0; long], b"\0\0\0\x02ab\0\0"].concat()
}

#[tokio::test]
async fn a_long_frame_leaves_no_memory_behind() {
    let results: Split = |f| f.line_results().map(|line| line.map_or(0, |l| l.len())).boxed();
    let cases: [(&str, Vec<u8>, Split, usize); 4] = [
        ("lines", lines(LONG), |f| f.lines().map(|line| line.len()).boxed(), LONG),
        ("codec", lines(LONG), |f| f.decode(LinesCodec::new()).map(|l| l.len()).boxed(), LONG),
        ("frames", frames(LONG), |f| f.frames().map(|frame| frame.len()).boxed(), LONG),
        ("too long", lines(2 * MAX_FRAME), results, 0),
    ];
    for (name, wire, split, first) in cases {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (far, _) = listener.accept().await.unwrap();

        let region = Region::new(ALLOCATOR);
        let mut writing = pin!(Flux::just(&wire).chain(Flux::never()).write_to_tokio(near));
        let mut lengths = split(io::read_tokio(far).boxed());
        let reading = timeout(ms(60_000), lengths.by_ref().take(2).collect::<Vec<_>>());
        tokio::select! {
            end = &mut writing => panic!("{name}: the writer ended with {end:?}"),
            read = reading => assert_eq!(read.unwrap().unwrap(), [first, 2], "{name}"),
        }
        let used = region.change();
        let kept = used.bytes_allocated.saturating_sub(used.bytes_deallocated);
        assert!(kept < 1 << 20, "{name}: {kept} bytes are kept");
    }
}
