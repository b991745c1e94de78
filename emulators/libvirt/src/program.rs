//! The stand-in `virsh`, and the emulator's end of the conversation with it. Every field ends with a NUL.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::file::Content;

const MAX_FIELD_BYTES: u64 = 1 << 20;

pub fn install(path: &Path, port: u16, token: &str) -> io::Result<()> {
    let script = include_str!("virsh.bash").replace("@PORT@", &port.to_string()).replace("@TOKEN@", token);
    // A child that another thread forks would inherit our open file, and running it would fail as "text file busy".
    let draft = path.with_extension("draft");
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o700)
        .open(&draft)?
        .write_all(script.as_bytes())?;
    let copied = Command::new("cp").arg(&draft).arg(path).output()?;
    fs::remove_file(draft)?;
    copied.status.success().then_some(()).ok_or_else(|| io::Error::other(String::from_utf8_lossy(&copied.stderr)))
}

/// One run of the stand-in.
pub struct Program {
    stream: BufReader<TcpStream>,
    /// From its environment, or empty.
    pub default_uri: String,
    pub arguments: Vec<String>,
}

impl Program {
    pub async fn greet(stream: TcpStream, token: &str) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut program = Self { stream: BufReader::new(stream), default_uri: String::new(), arguments: Vec::new() };
        if program.field().await? != token {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        program.default_uri = program.field().await?;
        for _ in 0..program.field().await?.parse::<u16>().map_err(io::Error::other)? {
            let argument = program.field().await?;
            program.arguments.push(argument);
        }
        Ok(program)
    }

    /// A file of the caller's, or `None` if the caller cannot read it.
    pub async fn read_file(&mut self, path: &str) -> io::Result<Option<Content>> {
        let listener = self.ask_for_transfer("send", path).await?;
        let transfer = async { Content::read(listener.accept().await?.0).await };
        let (content, status) = tokio::try_join!(transfer, self.field())?;
        Ok((status == "0").then_some(content))
    }

    /// Whether the caller could write the file.
    pub async fn write_file(&mut self, path: &str, bytes: &[u8]) -> io::Result<bool> {
        let listener = self.ask_for_transfer("receive", path).await?;
        // A caller that cannot open the file hangs up, and then says so.
        let transfer = async { Ok(listener.accept().await?.0.write_all(bytes).await.is_ok()) };
        let (sent, status) = tokio::try_join!(transfer, self.field())?;
        Ok(sent && status == "0")
    }

    pub async fn exit(mut self, stdout: &str, error: Option<&str>) -> io::Result<()> {
        let stderr = error.map(|error| format!("error: {error}\n")).unwrap_or_default();
        let steps = format!("stdout\0{stdout}\0stderr\0{stderr}\0exit\0{}\0", u8::from(error.is_some()));
        self.stream.write_all(steps.as_bytes()).await
    }

    /// Bash can neither hold binary data nor half close a socket, so each file gets a connection of its own.
    async fn ask_for_transfer(&mut self, step: &str, path: &str) -> io::Result<TcpListener> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        self.stream.write_all(format!("{step}:{}\0{path}\0", listener.local_addr()?.port()).as_bytes()).await?;
        Ok(listener)
    }

    async fn field(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        (&mut self.stream).take(MAX_FIELD_BYTES).read_until(0, &mut bytes).await?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(&[0]).ok_or(io::ErrorKind::UnexpectedEof)?).into_owned())
    }
}
