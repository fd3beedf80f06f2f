//! HTTP: a few files and questions, all behind the token. Nothing here changes anything.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::address::Token;
use super::figures::{Drawn, Painter};
use super::paced::Paced;
use super::watcher::{State, Watcher};

/// So that nobody can use up the coordinator's file descriptors.
const MOST_CONNECTIONS: usize = 64;
const IDLE_CONNECTION: Duration = Duration::from_secs(15);
/// How long a request waits for a fresh answer before it takes the last one.
const PATIENCE: Duration = Duration::from_millis(250);
/// The most that an open page can delay the end of the process.
const FAREWELL: Duration = Duration::from_secs(3);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("main.js", SCRIPT, include_str!("page/main.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("map.js", SCRIPT, include_str!("page/map.js")),
    ("figures.js", SCRIPT, include_str!("page/figures.js")),
    ("failures.js", SCRIPT, include_str!("page/failures.js")),
];

type Answer = (StatusCode, &'static str, String);

pub struct Server {
    token: Token,
    state: Paced<State>,
    figures: Paced<Drawn>,
    closing: watch::Receiver<bool>,
    /// When a page will next have asked, if one is open.
    expected: watch::Sender<Instant>,
    /// Pages that have been told of the end, and have yet to fetch the last figures.
    leaving: AtomicUsize,
    all_left: Notify,
}

impl Server {
    pub fn new(token: Token, mut watcher: Watcher, mut painter: Painter, closing: watch::Receiver<bool>) -> Self {
        Self {
            token,
            // A look is slow only while it waits on a lock, or once after a change.
            state: Paced::new(Duration::from_secs(3), move || watcher.look()),
            figures: Paced::new(Duration::MAX, move || painter.draw()),
            closing,
            expected: watch::Sender::new(Instant::now()),
            leaving: AtomicUsize::new(0),
            all_left: Notify::new(),
        }
    }

    pub async fn run(self, socket: TcpListener) {
        let server = Arc::new(self);
        tokio::select! {
            () = server.clone().accept(socket) => {}
            () = server.farewell() => {}
        }
    }

    async fn accept(self: Arc<Self>, socket: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MOST_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = socket.accept().await else {
                tokio::time::sleep(PATIENCE).await;
                continue;
            };
            let (server, _) = (self.clone(), stream.set_nodelay(true));
            let service = service_fn(move |request| server.clone().respond(request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
            connections.spawn(http.serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn farewell(&self) {
        let _ = self.closing.clone().wait_for(|closing| *closing).await;
        if *self.expected.borrow() > Instant::now() {
            let _ = timeout(FAREWELL, self.all_left.notified()).await;
            // For the last answer to leave.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn respond<B>(self: Arc<Self>, request: Request<B>) -> Result<Response<String>, Infallible> {
        let (status, kind, body) = self.answer(request.map(drop)).await;
        let response = Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, kind)
            .header(header::CONTENT_SECURITY_POLICY, POLICY)
            .header(header::REFERRER_POLICY, "no-referrer")
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(header::CACHE_CONTROL, "no-store")
            .header("cross-origin-resource-policy", "same-origin")
            .header("cross-origin-opener-policy", "same-origin");
        Ok(response.body(body).expect("the headers are valid"))
    }

    async fn answer(&self, request: Request<()>) -> Answer {
        let refuse = |status, reason: &str| (status, TEXT, format!("{reason}\n"));
        if !request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).is_some_and(is_loopback) {
            return refuse(
                StatusCode::FORBIDDEN,
                "Open this page at 127.0.0.1 or localhost, through `ssh -L` if need be.",
            );
        }
        let path = request.uri().path().trim_start_matches('/');
        let (token, name) = path.split_once('/').unwrap_or((path, ""));
        if !self.token.is(token) {
            return refuse(StatusCode::FORBIDDEN, "Open the whole address that syrinx gave. It is new at each start.");
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return refuse(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only.");
        }
        if token == path {
            // The page's other addresses are relative to the slash.
            return (StatusCode::OK, FILES[0].1, format!("<meta http-equiv=\"refresh\" content=\"0; url={token}/\">"));
        }
        let option = |key: &str| {
            let mut pairs = request.uri().query()?.split('&').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| *name == key).map(|(_, value)| value)
        };
        let number = |key| option(key).and_then(|value| value.parse::<u64>().ok());
        let json = match name {
            "state" => Some(self.state(Duration::from_secs(number("wait").unwrap_or(0).min(10))).await),
            "layout" => self.state.peek().and_then(|state| Some(state.layout.as_ref()?.to_string())),
            "figures" => {
                Some(self.figures(number("width").unwrap_or(720), number("have"), option("last").is_some()).await)
            }
            "log" => self.log(option("run").unwrap_or_default()).await,
            _ => None,
        };
        let file =
            || FILES.iter().find(|file| file.0 == name).map(|&(_, kind, text)| (StatusCode::OK, kind, text.into()));
        let answer = json.map(|json| (StatusCode::OK, JSON, json)).or_else(file);
        answer.unwrap_or_else(|| refuse(StatusCode::NOT_FOUND, "There is no such thing here."))
    }

    /// The page waits here and not on a timer, so that even a hidden tab hears of the end.
    async fn state(&self, wait: Duration) -> String {
        let mut closing = self.closing.clone();
        let _ = timeout(wait, async {
            self.expected.send_modify(|it| *it = (*it).max(Instant::now() + wait + wait.min(Duration::from_secs(1))));
            closing.wait_for(|closing| *closing).await.map(drop)
        })
        .await;
        let closing = *closing.borrow();
        self.leaving.fetch_add(closing.into(), Relaxed);
        let state = if closing { self.state.get_last().await } else { self.state.get(PATIENCE).await };
        let mut json = state.map_or(json!({}), |state| state.json.clone());
        json["closing"] = closing.into();
        json.to_string()
    }

    /// `null` if the page has the latest, or none are ready.
    async fn figures(&self, width: u64, have: Option<u64>, last: bool) -> String {
        let last = last && *self.closing.borrow();
        let drawn = if last { self.figures.get_last().await } else { self.figures.get(PATIENCE).await };
        let json = drawn.filter(|it| Some(it.version) != have).map(|it| it.json(width.clamp(280, 1400) as f64));
        if last && self.leaving.fetch_sub(1, Relaxed) == 1 {
            self.all_left.notify_one();
        }
        json.unwrap_or_default().to_string()
    }

    async fn log(&self, run: &str) -> Option<String> {
        let attempt = self.state.get(PATIENCE).await?.attempts.get(run)?.clone();
        Some(tokio::task::spawn_blocking(move || attempt.details()).await.ok()?.ok()?.to_string())
    }
}

/// Another name means that some site has pointed its own at this address. Any port will do, as a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|it| it.eq_ignore_ascii_case(name))
}
