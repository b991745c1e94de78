use talos_cloud_core::{Environment, Error, Result, Secret};
use tokio::io::AsyncReadExt;

pub const HINT: &str =
    "make a Read & Write token in the Hetzner Console, under the project's Security > API tokens, and set HCLOUD_TOKEN";

/// Tokens have 64 characters today. This only tells a token from some other file.
const LONGEST: usize = 1024;

pub async fn read(environment: &Environment) -> Result<Secret> {
    let (source, text) = match (environment.get("HCLOUD_TOKEN"), environment.get("HCLOUD_TOKEN_FILE")) {
        (Some(token), _) => ("HCLOUD_TOKEN", token.to_owned()),
        (None, Some(path)) => ("the file in HCLOUD_TOKEN_FILE", read_file(path).await?),
        (None, None) => return Err(Error::input("neither HCLOUD_TOKEN nor HCLOUD_TOKEN_FILE is set").with_hint(HINT)),
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"'".contains(&byte);
    if !(1..=LONGEST).contains(&token.len()) || !token.bytes().all(is_allowed) {
        let error = Error::input(format!("{source} does not hold a Hetzner API token"));
        return Err(error.with_hint("give the token alone, with no quotes, spaces or further lines"));
    }
    Ok(Secret::new(token))
}

async fn read_file(path: &str) -> Result<String> {
    let mut text = String::new();
    let reading = async { tokio::fs::File::open(path).await?.take(2 * LONGEST as u64).read_to_string(&mut text).await };
    // The path is left out because people set this variable to the token by mistake.
    reading.await.map_err(|cause| {
        Error::input(format!("cannot read the file in HCLOUD_TOKEN_FILE: {cause}"))
            .with_hint("HCLOUD_TOKEN_FILE takes a path, and HCLOUD_TOKEN the token itself")
    })?;
    Ok(text)
}
