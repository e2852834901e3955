//! Reading, framing and writing.
#![cfg(feature = "io")]

use creditflow::io::{self, Bytes, FrameError, MAX_FRAME};
use creditflow::testkit::{Script, Verifier, VirtualTime, at, ms, outcome, run, values};
use creditflow::{Abandoned, BoxFlux, Error, ErrorKind, Flux, Meter, Overflow, Share, Source};
use creditflow::{sleep, timeout};
use futures::io::{AsyncRead, AsyncWrite, Cursor};
use futures::{FutureExt, TryStreamExt};
use std::cell::Cell;
use std::convert::Infallible;
use std::io::BufRead;
use std::io::ErrorKind::{BrokenPipe, Interrupted, InvalidData, UnexpectedEof};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::{BytesCodec, Decoder, FramedRead, LengthDelimitedCodec, LinesCodec};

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
fn lines_are_those_of_buf_read() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let pieces: [&[u8]; 6] = [b"a", b"bc", b"\r", b"\n", "é".as_bytes(), b"\xe9"];
        let input = (0..random.usize(..12)).flat_map(|_| random.choice(pieces).unwrap());
        let input: Vec<u8> = input.copied().collect();
        let expected: Vec<_> = BufRead::lines(&input[..]).map(Result::ok).collect();
        for chunks in cuts(&input) {
            assert_eq!(values(chunks.line_results().map(Result::ok)), expected, "{input:?}");
        }
    }
}

#[test]
fn a_file_gives_the_same_lines_however_it_was_saved() {
    let lines = ["a", "", "b"];
    for mark in ["", "\u{FEFF}"] {
        for text in ["a\n\nb\n", "a\n\nb", "a\r\n\r\nb\r\n", "a\r\n\r\nb", "a\n\r\nb\n"] {
            // The limit shows that neither the mark nor a line break counts.
            for chunks in cuts(format!("{mark}{text}").as_bytes()) {
                assert_eq!(values(chunks.lines_up_to(1)), lines);
            }
        }
        cuts(mark.as_bytes()).for_each(|chunks| assert_eq!(values(chunks.lines()), [""; 0]));
    }
    let marks = Flux::just("\u{FEFF}\u{FEFF}a\n\u{FEFF}b\r");
    assert_eq!(values(marks.lines()), ["\u{FEFF}a", "\u{FEFF}b\r"]);
}

#[test]
fn line_results_report_each_bad_line_once_and_read_on() {
    for chunks in cuts(b"a\nfar too long\r\ncaf\xe9\nabcd\r\n\xff\nno end to this one") {
        let results = chunks.line_results_up_to(4);
        assert_eq!(
            values(results.map(|line| line.unwrap_or_else(|error| error.to_string()))),
            [
                "a",
                "line 2 (from byte 2): longer than the limit of 4 bytes",
                "line 3 (from byte 16): invalid UTF-8",
                "abcd",
                "line 5 (from byte 27): invalid UTF-8",
                "line 6 (from byte 29): longer than the limit of 4 bytes",
            ]
        );
    }
}

#[test]
fn an_item_cannot_become_two_lines() {
    let (lines, end) = outcome(Flux::iter(["crlf\r", "a\nQUIT", "b"]).encode_lines());
    assert_eq!(lines, ["crlf\r\n"]);
    assert_eq!(end.unwrap_err().to_string(), r#"item 2 ("a\nQUIT") has a line break at byte 1"#);

    let error = run(Flux::just("é".repeat(1000) + "\n").encode_lines().drain()).unwrap_err();
    let start = "é".repeat(40);
    assert_eq!(
        error.to_string(),
        format!(r#"item 1 ("{start}"...) has a line break at byte 2000"#)
    );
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

/// Fields between commas. Its `decode_eof` relies on `decode` having taken all whole ones.
struct Fields;

impl Decoder for Fields {
    type Item = bytes::BytesMut;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut bytes::BytesMut) -> std::io::Result<Option<Self::Item>> {
        let comma = buffer.iter().position(|&byte| byte == b',');
        Ok(comma.map(|comma| buffer.split_to(comma + 1).split_to(comma)))
    }

    fn decode_eof(&mut self, buffer: &mut bytes::BytesMut) -> std::io::Result<Option<Self::Item>> {
        Ok(Some(buffer.split()).filter(|rest| !rest.is_empty()))
    }
}

#[test]
fn a_slow_consumer_gets_the_frames_of_framed_read() {
    let input = &b"a,b,c,d,e"[..];
    let expected: Vec<_> = run(FramedRead::new(input, Fields).try_collect()).unwrap();
    assert_eq!(expected.len(), 5);
    for chunks in cuts(input) {
        assert_eq!(values(chunks.decode(Fields).delay_each(ms(1))), expected);
    }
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
fn a_stop_keeps_the_last_line_of_an_input_that_is_complete() {
    type Chunks = BoxFlux<'static, &'static str, Error>;
    let ways: [fn(Chunks, &VirtualTime) -> Chunks; 5] = [
        |f, _| f,
        |f, _| f.prefetch(4).delay_each(ms(10)).boxed(),
        |f, time| f.run_on(time.clone()).boxed(),
        |f, _| f.stop_on(sleep(ms(1)), ms(1000)).boxed(),
        |f, _| f.share(Share::default()).flux().boxed(),
    ];
    for (way, between) in ways.into_iter().enumerate() {
        for is_closed in [false, true] {
            let (time, (emitter, chunks)) = (VirtualTime::new(), Flux::channel(4, Overflow::Wait));
            ["one\nla", "st"].into_iter().for_each(|chunk| emitter.offer(chunk).unwrap());
            if is_closed {
                emitter.close();
            }
            let lines = between(chunks.boxed(), &time).lines().delay_each(ms(10));
            let lines = time.block_on(lines.stop_on(sleep(ms(5)), ms(1000)).collect::<Vec<_>>());
            assert_eq!(lines.unwrap(), ["one", "last"][..1 + usize::from(is_closed)], "way {way}");
        }
    }
}

#[test]
fn encoding_and_writing_keep_the_error_type() {
    #[derive(Debug)]
    enum Failure {
        Own,
        Flux(Error),
    }
    impl From<Error> for Failure {
        fn from(error: Error) -> Self {
            Self::Flux(error)
        }
    }
    let send = |item| {
        let items = Flux::just(item).fallible().chain(Flux::error(Failure::Own));
        run(items.encode_lines().encode_frames().write_to(Vec::new()))
    };
    let kind = |end| match end {
        Err(Failure::Flux(error)) => error.downcast_ref().map(std::io::Error::kind),
        _ => None,
    };
    assert!(matches!(send("a"), Err(Failure::Own)));
    assert_eq!(kind(send("a\nb")), Some(std::io::ErrorKind::InvalidInput));

    let copy = io::read(&b"too long"[..]).write_to(Cursor::new(Box::<[u8]>::from([0; 2])));
    assert_eq!(run(copy).unwrap_err().kind(), std::io::ErrorKind::WriteZero);
}

#[test]
fn a_bad_line_waits_for_the_clean_up_of_its_input() {
    let input = Flux::just(b"a\n\xff\nb\n").chain(Flux::never());
    let released = Arc::new(AtomicBool::new(false));
    let flag = released.clone();
    let time = VirtualTime::new();
    let chunks = input.finally_async(time.clone(), move |_| async move {
        sleep(ms(10)).await;
        flag.store(true, Ordering::Relaxed);
    });
    let mut lines = Vec::new();
    assert!(time.block_on(chunks.lines().fold((), |(), line| lines.push(line))).is_err());
    assert_eq!((lines, released.load(Ordering::Relaxed)), (vec!["a".into()], true));
}

#[test]
fn a_stop_that_runs_out_of_time_counts_the_whole_frames_that_were_read() {
    fn abandoned(frames: Flux<impl Source<Item: std::fmt::Debug, Error = Error>>) -> usize {
        let stopping = frames.map(drop).stop_on(sleep(ms(5)), ms(10));
        let error = Verifier::new(stopping).request(1).expect_next(()).expect_error();
        error.downcast_ref::<Abandoned>().unwrap().items
    }
    let text = "x\n".repeat(5000) + "half";
    let open = || Flux::just(&text).chain(Flux::never());
    assert_eq!(abandoned(open().lines()), 4999);
    assert_eq!(abandoned(open().line_results()), 4999);
    assert_eq!(abandoned(open().decode(LinesCodec::new())), 4999);
    assert_eq!(abandoned(Flux::just("\0\0\0\x01x".repeat(667)).frames()), 666);
    // Here the input is complete, so its last bytes are a line.
    assert_eq!(abandoned(Flux::just(&text).lines()), 5000);
    assert_eq!(abandoned(Flux::just(&text).decode(LinesCodec::new())), 5000);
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
    let failing = Flux::iter(["a", "b"]).fallible().chain(Flux::error(Error::new("broken")));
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

/// The two ends of a TCP connection.
fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near, listener.accept().unwrap().0)
}

/// Sends a request that its end delimits, and reads the reply from the same socket.
fn half_close<Socket>(open: fn(TcpStream) -> Socket, shut_down: fn(&Socket) -> std::io::Result<()>)
where
    for<'a> &'a Socket: AsyncRead + AsyncWrite,
{
    let (near, far) = connection();
    let (near, far) = (open(near), open(far));
    let client = async {
        Flux::iter(["a", "b"]).encode_lines().write_to(&near).await?;
        shut_down(&near)?;
        io::read(&near).lines().take(1).collect::<Vec<_>>().await
    };
    let server = async {
        let count = io::read(&far).lines().count().await?;
        Flux::just(count.to_string()).encode_lines().write_to(&far).await
    };
    let exchange = timeout(ms(60_000), futures::future::try_join(client, server));
    assert_eq!(smol::block_on(exchange).unwrap().unwrap().0, ["2"]);
}

#[test]
fn shutdown_shows_the_end_where_closing_only_flushes() {
    half_close(|tcp| smol::Async::new(tcp).unwrap(), |tcp| tcp.get_ref().shutdown(Shutdown::Write));
    #[cfg(feature = "async-std")]
    half_close(async_std::net::TcpStream::from, |tcp| tcp.shutdown(Shutdown::Write));
}

/// A socket on which each call is interrupted twice before it goes through.
struct Interrupting(smol::net::TcpStream, u32);

impl Interrupting {
    fn call<T>(
        mut self: Pin<&mut Self>,
        call: impl FnOnce(Pin<&mut smol::net::TcpStream>) -> Poll<std::io::Result<T>>,
    ) -> Poll<std::io::Result<T>> {
        self.1 = (self.1 + 1) % 3;
        if self.1 == 0 { call(Pin::new(&mut self.0)) } else { Poll::Ready(Err(Interrupted.into())) }
    }
}

impl AsyncRead for Interrupting {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<std::io::Result<usize>> {
        self.call(|socket| socket.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Interrupting {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        self.call(|socket| socket.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        self.call(|socket| socket.poll_flush(cx))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        self.call(|socket| socket.poll_close(cx))
    }
}

#[test]
fn interrupted_reads_and_writes_are_tried_again() {
    let lines = || (0..20_000).map(|n| n.to_string());
    let [near, far] = <[_; 2]>::from(connection()).map(|tcp| tcp.try_into().unwrap());
    let mut writer = Interrupting(near, 0);
    let sending = Flux::iter(lines()).encode_lines().write_to(&mut writer);
    let receiving = io::read(Interrupting(far, 0)).lines().collect::<Vec<_>>();
    let exchange = timeout(ms(60_000), futures::future::try_join(sending, receiving));
    assert!(smol::block_on(exchange).unwrap().unwrap().1.into_iter().eq(lines()));
}

#[tokio::test]
async fn borrowed_items_can_be_written_from_a_spawned_task() {
    let task = tokio::spawn(async {
        let mut wire = Vec::new();
        Flux::iter(["a\n"]).lines().encode_lines().write_to(&mut wire).await?;
        Flux::iter(["b"]).encode_lines().write_to(&mut wire).await?;
        Flux::iter(["c"]).encode_frames().write_to(&mut wire).await?;
        Flux::iter(["d"]).write_to_tokio(&mut wire).await.map(|()| wire)
    });
    assert_eq!(task.await.unwrap().unwrap(), b"a\nb\n\0\0\0\x01cd");
}
