//! Reading, framing and writing.
#![cfg(feature = "io")]

use creditflow::io::{self, Bytes, FrameError, MAX_FRAME};
use creditflow::testkit::{Script, Verifier, at, ms, outcome, run, values};
use creditflow::{Abandoned, Error, ErrorKind, Flux, Meter, Source, sleep, timeout};
use futures::FutureExt;
use futures::io::{AsyncRead, AsyncWrite};
use std::cell::Cell;
use std::convert::Infallible;
use std::io::ErrorKind::{BrokenPipe, InvalidData, UnexpectedEof};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::{BytesCodec, Decoder, LengthDelimitedCodec};

/// `input` in chunks of each possible size.
fn cuts(input: &[u8]) -> impl Iterator<Item = Flux<impl Source<Item = &[u8], Error = Infallible>>> {
    (1..=input.len().max(1)).map(|size| Flux::iter(input.chunks(size)))
}

/// The number and offset of a bad frame, and the kind of its I/O error.
fn place(error: &Error) -> (u64, u64, Option<std::io::ErrorKind>) {
    let error: &FrameError = error.downcast_ref().unwrap();
    (error.number, error.offset, error.cause.downcast_ref().map(std::io::Error::kind))
}

/// Endless lines, one for each read.
struct Reads<'a>(&'a Cell<usize>);

impl AsyncRead for Reads<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<std::io::Result<usize>> {
        self.0.set(self.0.get() + 1);
        buffer[..2].copy_from_slice(b"x\n");
        Poll::Ready(Ok(2))
    }
}

/// Each write, with a `|` for a flush that had something to do and a `.` for the close.
#[derive(Default)]
struct Log(Vec<String>);

impl AsyncWrite for Log {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        self.0.push(String::from_utf8_lossy(bytes).into());
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        if self.0.last().is_some_and(|last| last != "|") {
            self.0.push("|".into());
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        self.0.push(".".into());
        Poll::Ready(Ok(()))
    }
}

#[test]
fn lines_do_not_depend_on_how_reads_fall() {
    let cases: [(&str, &[&str]); 6] = [
        ("", &[]),
        ("\n\r\n", &["", ""]),
        ("a\r\nb\r\n", &["a", "b"]),
        ("a\nno final newline", &["a", "no final newline"]),
        ("żółw 🐢\r\n日本", &["żółw 🐢", "日本"]),
        ("a\rb\r\r\n", &["a\rb\r"]),
    ];
    for (input, expected) in cases {
        cuts(input.as_bytes()).for_each(|chunks| assert_eq!(values(chunks.lines()), expected));
    }
}

#[test]
fn invalid_utf8_says_where_after_the_good_lines() {
    for input in [&b"ab\r\nc\nd\xffe\nf\n"[..], b"ab\r\nc\nd\xf0\x9f"] {
        for chunks in cuts(input) {
            let (lines, end) = outcome(chunks.lines());
            assert_eq!(lines, ["ab", "c"]);
            assert_eq!(place(&end.unwrap_err()), (3, 6, Some(InvalidData)));
        }
    }
}

#[test]
fn the_line_limit_is_exact_for_every_ending() {
    for ending in ["\n", "\r\n", ""] {
        for chunks in cuts(format!("a\nabcd{ending}").as_bytes()) {
            assert_eq!(values(chunks.lines_up_to(4)), ["a", "abcd"]);
        }
        for chunks in cuts(format!("a\nabcde{ending}").as_bytes()) {
            let error = run(chunks.lines_up_to(4).drain()).unwrap_err();
            assert_eq!((error.kind(), place(&error)), (ErrorKind::Overflow, (2, 2, None)));
        }
    }
    assert_eq!(values(Flux::just("a\nb").lines_up_to(usize::MAX)), ["a", "b"]);
}

#[test]
fn an_endless_line_fails_at_the_default_limit() {
    let mut taken = 0;
    let endless = io::read(futures::io::repeat(b'x')).inspect(|chunk| taken += chunk.len());
    let error = run(endless.lines().drain()).unwrap_err();
    assert_eq!(error.to_string(), "line 1 (from byte 0): longer than the limit of 8388608 bytes");
    assert!((MAX_FRAME + 1..=MAX_FRAME + 16 * 1024).contains(&taken), "{taken}");
}

#[test]
fn a_long_line_in_tiny_reads_takes_linear_time() {
    // Searching or copying from the start for each read would go over 4 TB.
    let deadline = Instant::now() + Duration::from_secs(60);
    let reads = Flux::iter(std::iter::repeat_n("12345678", MAX_FRAME / 8));
    let reads = reads.inspect(|_| assert!(Instant::now() < deadline));
    assert_eq!(values(reads.lines().map(|line| line.len())), [MAX_FRAME]);
}

#[test]
fn a_line_that_never_grows_still_yields() {
    let nothing = Flux::iter(std::iter::repeat_n("", 100_000));
    assert!(nothing.lines().drain().now_or_never().is_none());
}

#[test]
#[should_panic(expected = "`max` must be at least 1")]
fn a_limit_of_zero_is_refused() {
    let _ = Flux::just("").lines_up_to(0);
}

#[test]
fn frames_round_trip_and_match_tokio_util() {
    let frames = ["", "a", "\0\0\0\x01", "two\nlines"];
    let wire = values(Flux::iter(frames).encode_frames()).concat();
    cuts(&wire).for_each(|chunks| assert_eq!(values(chunks.frames()), frames));
    assert_eq!(values(Flux::just(wire).decode(LengthDelimitedCodec::new())), frames);
}

#[test]
fn a_frame_cut_off_anywhere_says_where() {
    let wire = b"\0\0\0\x01a\0\0\0\x03bcd";
    for end in 6..wire.len() {
        for chunks in cuts(&wire[..end]) {
            let (frames, end) = outcome(chunks.frames());
            assert_eq!(frames, ["a"]);
            assert_eq!(place(&end.unwrap_err()), (2, 5, Some(UnexpectedEof)));
        }
    }
    let error = run(Flux::just(&wire[..10]).frames().drain()).unwrap_err();
    assert_eq!(error.to_string(), "frame 2 (from byte 5): cut off after 1 of 3 bytes");
}

#[test]
fn an_oversized_frame_is_refused_on_its_prefix() {
    let prefix = |length: usize| Flux::just((length as u32).to_be_bytes()).chain(Flux::never());
    let error = Verifier::new(prefix(MAX_FRAME + 1).frames()).request(1).expect_error();
    assert_eq!(error.kind(), ErrorKind::Overflow);
    Verifier::new(prefix(MAX_FRAME).frames()).request(1).expect_silence(ms(1)).cancel();
}

#[test]
fn a_decoder_is_not_asked_again_until_more_has_come() {
    struct Counting<'a>(&'a Cell<usize>);
    impl Decoder for Counting<'_> {
        type Item = bytes::BytesMut;
        type Error = std::io::Error;
        fn decode(&mut self, buffer: &mut bytes::BytesMut) -> std::io::Result<Option<Self::Item>> {
            self.0.set(self.0.get() + 1);
            BytesCodec::new().decode(buffer)
        }
    }
    let calls = Cell::new(0);
    Verifier::new(Flux::just("a").chain(Flux::never()).decode(Counting(&calls)))
        .then(|| assert_eq!(calls.get(), 0))
        .request(5)
        .expect_next("a".into())
        .request(1)
        .request(1)
        .then(|| assert_eq!(calls.get(), 2))
        .cancel();
}

#[test]
fn reads_follow_credit() {
    let reads = Cell::new(0);
    Verifier::new(io::read(Reads(&reads)).lines())
        .expect_silence(ms(10))
        .then(|| assert_eq!(reads.get(), 0))
        .request(2)
        .expect_items(["x".into(), "x".into()])
        .expect_silence(ms(10))
        .then(|| assert_eq!(reads.get(), 2))
        .cancel();
}

#[test]
fn an_error_upstream_follows_whole_lines_and_needs_no_credit() {
    let script = Script::new();
    script.push("a\nb\nhalf");
    script.fail("reset");
    let error = Verifier::new(script.flux().lines())
        .request(1)
        .expect_next("a".into())
        .expect_silence(ms(10))
        .request(1)
        .expect_next("b".into())
        .expect_error();
    assert_eq!(error.to_string(), "reset");
}

#[test]
fn a_bad_line_drops_the_input() {
    let script = Script::<_, Infallible>::new();
    script.push(b"\xff\n");
    let mut lines = script.flux().lines().boxed();
    assert!(run(lines.next()).unwrap().is_err());
    assert!(script.is_cancelled());
    assert!(run(lines.next()).is_none());
}

#[test]
fn a_graceful_stop_gives_the_whole_lines_that_were_read() {
    let (near, mut far) = tokio::io::duplex(64);
    run(far.write_all(b"a\nb\nc\nhal")).unwrap();
    let meter = Meter::new();
    let lines = io::read_tokio(near).lines().delay_each(ms(10)).meter(&meter);
    assert_eq!(values(lines.stop_on(sleep(ms(5)), ms(100))), ["a", "b", "c"]);
    assert_eq!(meter.read().dropped, 1);
}

#[test]
fn a_stop_that_runs_out_of_time_counts_what_is_held() {
    let lines = Flux::just("a\nb\nc\n").lines().stop_on(sleep(ms(5)), ms(10));
    let error = Verifier::new(lines).request(1).expect_next("a".into()).expect_error();
    assert_eq!(error.downcast_ref(), Some(&Abandoned { items: 2 }));
}

#[test]
fn a_writer_gathers_what_is_ready_and_flushes_when_idle() {
    let mut log = Log::default();
    run(at([(0, "a"), (0, "b"), (10, "c"), (20, "d"), (20, "e")]).write_to(&mut log)).unwrap();
    assert_eq!(log.0, ["ab", "|", "c", "|", "de", "|", "."]);
}

#[test]
fn an_error_is_flushed_up_to_and_does_not_close() {
    let mut log = Log::default();
    let failing = Flux::iter(["a", "b"]).fallible().chain(Flux::error("broken"));
    assert_eq!(run(failing.write_to(&mut log)).unwrap_err().to_string(), "broken");
    assert_eq!(log.0, ["ab", "|"]);
}

#[test]
fn a_full_writer_stops_the_source_and_a_closed_one_ends_it() {
    let made = Cell::new(0);
    let (near, mut far) = tokio::io::duplex(1024);
    let source = Flux::iter(std::iter::repeat([0; 1024])).inspect(|_| made.set(made.get() + 1));
    let mut writing = pin!(source.write_to_tokio(near));
    assert!(run(timeout(ms(10), &mut writing)).is_err());
    let stalled_at = made.get();
    assert!((16..=17).contains(&stalled_at), "{stalled_at}");

    let (reading, _) = run(async {
        let mut bytes = vec![0; 100 * 1024];
        futures::join!(far.read_exact(&mut bytes), timeout(ms(10), &mut writing))
    });
    assert_eq!(reading.unwrap(), 100 * 1024);
    assert!((100..=117).contains(&made.get()), "{}", made.get());

    drop(far);
    let error = run(writing).unwrap_err();
    assert_eq!(error.downcast_ref().map(std::io::Error::kind), Some(BrokenPipe));
}

#[test]
fn frames_cross_a_socket_on_smol() {
    let frames = || (0..200).map(|n| Bytes::from(vec![n as u8; n * 500]));
    let exchange = async {
        let listener = smol::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = smol::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (far, _) = listener.accept().await.unwrap();
        let sending = Flux::iter(frames()).encode_frames().write_to(near);
        futures::try_join!(sending, io::read(far).frames().collect::<Vec<_>>())
    };
    let ((), received) = smol::block_on(timeout(ms(60_000), exchange)).unwrap().unwrap();
    assert!(received.into_iter().eq(frames()));
}
