//! Stands between a client and the server, and does to each request what a test says.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub enum Fate {
    Pass,
    /// The server acts on it, and the connection then breaks.
    LoseReply,
    /// The server never sees it. The client gets this status and error code.
    Answer(u16, &'static str),
    /// Neither side hears anything, and [`Relay::held`] gives it to the test.
    Hold,
}

type Rule = Box<dyn FnMut(&Request) -> Fate + Send>;

pub struct Request {
    /// In lower case.
    pub head: String,
    pub bytes: Vec<u8>,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !self.head.starts_with("get ")
    }

    pub fn writes(&self, file: &str) -> bool {
        self.is_write() && self.head.contains(&format!("/{file} http/"))
    }
}

pub struct Relay {
    pub address: SocketAddr,
    rule: Arc<Mutex<Rule>>,
    held: tokio::sync::Mutex<mpsc::UnboundedReceiver<Request>>,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let rule = Arc::new(Mutex::new(Box::new(|_: &Request| Fate::Pass) as Rule));
        let ((holds, held), shared) = (mpsc::unbounded_channel(), rule.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, server, shared.clone(), holds.clone()));
            }
        });
        Self { address, rule, held: held.into(), task }
    }

    pub fn set(&self, rule: impl FnMut(&Request) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// Gives the next write of that file this fate, and passes all else.
    pub fn once(&self, file: &'static str, fate: Fate) {
        let mut fate = Some(fate);
        self.set(move |request| fate.take_if(|_| request.writes(file)).unwrap_or(Fate::Pass));
    }

    pub async fn held(&self) -> Request {
        self.held.lock().await.recv().await.unwrap()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    client: TcpStream,
    server: SocketAddr,
    rule: Arc<Mutex<Rule>>,
    holds: mpsc::UnboundedSender<Request>,
) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if client.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    client.read_exact(&mut body).await?;
    let request = Request { head: head.to_lowercase(), bytes: [head.as_bytes(), &body].concat() };
    let fate = rule.lock().unwrap()(&request);
    match fate {
        Fate::Pass => tokio::io::copy(&mut send(server, &request.bytes).await?, &mut client).await.map(drop),
        Fate::LoseReply => exchange(server, &request.bytes).await.map(drop),
        Fate::Answer(status, code) => {
            // As real servers do, it repeats what it was sent.
            let body = format!("<Error><Code>{code}</Code><Message>{head}</Message></Error>");
            let fields = format!("etag: \"1\"\r\nconnection: close\r\ncontent-length: {}", body.len());
            client.write_all(format!("HTTP/1.1 {status} X\r\n{fields}\r\n\r\n{body}").as_bytes()).await
        }
        Fate::Hold => {
            holds.send(request).ok();
            client.read_u8().await.map(drop)
        }
    }
}

/// Sends a request on a connection of its own, and returns the reply's status.
pub async fn exchange(server: SocketAddr, request: &[u8]) -> io::Result<u16> {
    let mut line = String::new();
    BufReader::new(send(server, request).await?).read_line(&mut line).await?;
    line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(|| io::Error::other("no reply"))
}

async fn send(server: SocketAddr, request: &[u8]) -> io::Result<TcpStream> {
    let (first_line, rest) = request.split_at(request.iter().position(|byte| *byte == b'\n').unwrap() + 1);
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[first_line, b"connection: close\r\n", rest].concat()).await?;
    Ok(stream)
}
