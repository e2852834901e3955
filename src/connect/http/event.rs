use bytes::Bytes;
use std::time::Duration;

/// A server-sent event, as an item for [`into_body`](crate::Flux::into_body). Send it with the
/// content type `text/event-stream`.
///
/// No text given to it can start a field or an event of its own.
///
/// ```
/// use creditflow::http::{Bytes, Event};
///
/// let event = Event::data("hi\n\nevent: admin").name("chat");
/// assert_eq!(Bytes::from(event), "event: chat\ndata: hi\ndata: \ndata: event: admin\n\n");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Event {
    name: Option<String>,
    id: Option<String>,
    retry: Option<Duration>,
    /// `data`, or nothing for a comment.
    field: &'static str,
    text: String,
}

impl Event {
    /// An event that carries `text`. The format has no CR, so the client sees each CR or CRLF as LF.
    ///
    /// ```
    /// use creditflow::http::*;
    /// assert_eq!(Bytes::from(Event::data("a\r\nb")), "data: a\ndata: b\n\n");
    /// ```
    pub fn data(text: impl Into<String>) -> Self {
        Self { name: None, id: None, retry: None, field: "data", text: text.into() }
    }

    /// A comment, which clients ignore. It keeps an idle connection open through proxies.
    ///
    /// ```
    /// use creditflow::http::*;
    /// assert_eq!(Bytes::from(Event::comment("ping")), ": ping\n\n");
    /// ```
    pub fn comment(text: impl Into<String>) -> Self {
        Self { field: "", ..Self::data(text) }
    }

    /// Sets the event's type. CR, LF and NUL, which the field cannot hold, become U+FFFD.
    ///
    /// ```
    /// use creditflow::http::*;
    /// assert_eq!(Bytes::from(Event::data("1").name("tick")), "event: tick\ndata: 1\n\n");
    /// ```
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(one_line(name)), ..self }
    }

    /// Sets what a client sends as `Last-Event-ID` when it reconnects. It is cleaned as a
    /// [`name`](Self::name) is.
    ///
    /// ```
    /// use creditflow::http::*;
    /// assert_eq!(Bytes::from(Event::data("a").id(7)), "id: 7\ndata: a\n\n");
    /// ```
    pub fn id(self, id: impl ToString) -> Self {
        Self { id: Some(one_line(&id.to_string())), ..self }
    }

    /// Sets how long a client waits before it reconnects.
    ///
    /// ```
    /// use creditflow::{http::*, testkit::ms};
    /// assert_eq!(Bytes::from(Event::data("a").retry(ms(500))), "retry: 500\ndata: a\n\n");
    /// ```
    pub fn retry(self, wait: Duration) -> Self {
        Self { retry: Some(wait), ..self }
    }
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n', '\0'], "\u{FFFD}")
}

impl From<Event> for Bytes {
    fn from(event: Event) -> Self {
        let mut wire = String::new();
        let retry = event.retry.map(|wait| wait.as_millis().to_string());
        for (field, value) in [("event", event.name), ("id", event.id), ("retry", retry)] {
            if let Some(value) = value {
                wire.extend([field, ": ", &value, "\n"]);
            }
        }
        for line in event.text.split("\r\n").flat_map(|part| part.split(['\r', '\n'])) {
            wire.extend([event.field, ": ", line, "\n"]);
        }
        wire.push('\n');
        wire.into()
    }
}
