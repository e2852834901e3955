//! A service on loopback for `batch_job` to call. It is slow under load, and answers 429 and 500.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const WORKERS: usize = 24;
const MOST_IN_FLIGHT: usize = 48;
const WORK: Duration = Duration::from_millis(20);

/// Starts the service, and gives its URL. `served` hears of each row that it answers.
pub async fn start(served: impl Fn(&Value) + Send + Sync + 'static) -> std::io::Result<String> {
    let state = Arc::new((Semaphore::new(MOST_IN_FLIGHT), Semaphore::new(WORKERS), served));
    let answer = async move |body: String| {
        let (places, workers, served) = &*state;
        let Ok(_place) = places.try_acquire() else {
            return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response();
        };
        let _worker = workers.acquire().await;
        tokio::time::sleep(WORK).await;
        match serde_json::from_str::<Value>(&body) {
            _ if fastrand::f64() < 0.02 => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Ok(row) if row.is_object() => {
                served(&row);
                json!({ "row": row, "size": body.len() }).to_string().into_response()
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY.into_response(),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
    Ok(url)
}
