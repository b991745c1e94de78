//! The blob service: it takes a disk's pages, and serves serial logs. It keeps where pages went, and not their bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use axum::http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use talos_cloud_emulator_world::Image;
use tokio::time::Instant;

use super::{DISK, Guest, MACHINE, System};
use crate::PROVIDER;
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::json::Json;

pub const SECTOR: u64 = 512;
const LONGEST_PAGE: usize = 4 << 20;
/// It has the characters that a careless client would encode twice, or not at all.
const SIGNATURE: &str = "sandbox+signature/0=";

#[derive(Clone, Default)]
pub struct Blob {
    pub length: u64,
    /// While access is granted: its secret name, and its expiry.
    pub container: Option<(String, Instant)>,
    pub has_footer: bool,
    /// The end of each page, by its start.
    pages: BTreeMap<u64, u64>,
    /// The second sector, in which the factory names its image.
    label: Vec<u8>,
}

impl Blob {
    /// Talos, if the factory's image for this platform arrived whole.
    pub fn system(&self) -> System {
        let data = Image::vhd_data(self.length);
        let reached =
            self.pages.iter().fold(data.start, |at, (start, end)| if *start <= at { at.max(*end) } else { at });
        match Image::in_download(&[&[0; SECTOR as usize], self.label.as_slice()].concat()) {
            Some(Image { platform, arch, version, schematic, .. }) if platform == PROVIDER && reached >= data.end => {
                System::Talos { arch, version, schematic }
            }
            _ => System::Unbootable,
        }
    }

    fn write(&mut self, range: Range<u64>, bytes: &[u8]) {
        let sector = |offset: u64| bytes.get(offset.checked_sub(range.start)? as usize..)?.get(..SECTOR as usize);
        if let Some(label) = sector(SECTOR) {
            self.label = label.to_vec();
        }
        if let Some(footer) = sector(self.length - SECTOR) {
            self.has_footer = footer.starts_with(b"conectix");
        }
        let end = self.pages.entry(range.start).or_default();
        *end = range.end.max(*end);
    }
}

pub fn url(arm: &Arm, container: &str) -> String {
    let signature = utf8_percent_encode(SIGNATURE, NON_ALPHANUMERIC);
    format!("{}/{container}/abcd?sv=2018-03-28&sr=b&sig={signature}", arm.origins.blob)
}

pub fn answer(arm: &mut Arm, call: &Call) -> Reply {
    serve(arm, call).unwrap_or_else(|error| Reply::xml_error(&error))
}

fn serve(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let has_token = call.header("authorization").is_some();
    require!(!has_token, 400, "InvalidAuthenticationInfo", "A signed URL takes no Authorization header.");
    let refused = || ApiError::new(403, "AuthenticationFailed", "Server failed to authenticate the request.");
    let container = Some(call.path.segment(0)).filter(|_| call.query("sig") == Some(SIGNATURE)).ok_or_else(refused)?;
    if call.method == Method::GET {
        let machine =
            arm.store.all(&MACHINE).find(|it| it.body.is("/properties/vmId", container)).ok_or_else(refused)?;
        let log = machine.unseen.guest.as_ref().map(Guest::console);
        return Ok(Reply::text(200, "text/plain", log.unwrap_or_default()));
    }
    let is_open =
        |blob: &Blob| blob.container.as_ref().is_some_and(|(name, end)| name == container && *end > Instant::now());
    let id = arm.store.all(&DISK).find(|disk| is_open(&disk.unseen.blob)).ok_or_else(refused)?.id.clone();
    let blob = &mut arm.store.require_mut(&id)?.unseen.blob;
    blob.write(page_range(call, blob.length)?, &call.body);
    Ok(Reply::empty(201))
}

fn page_range(call: &Call, length: u64) -> Result<Range<u64>> {
    let is_put_page = call.method == Method::PUT && call.query("comp") == Some("page");
    require!(is_put_page, 400, "ApiNotSupportedForAccount", "This API is not supported for the account.");
    require!(
        call.header("x-ms-page-write").is_some_and(|mode| mode.eq_ignore_ascii_case("update")),
        400,
        "MissingRequiredHeader",
        "The header x-ms-page-write must be update."
    );
    require!(call.header("content-length").is_some(), 411, "MissingContentLengthHeader", "Content-Length is required.");
    require!(call.body.len() <= LONGEST_PAGE, 413, "RequestBodyTooLarge", "The request body is over 4 MiB.");
    let range = call.header("x-ms-range").or(call.header("range")).and_then(|text| {
        let (first, last) = text.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse::<u64>().ok()?..last.parse::<u64>().ok()?.checked_add(1)?)
    });
    let range = range.filter(|range| range.end.checked_sub(range.start) == Some(call.body.len() as u64));
    let range = range.ok_or_else(|| ApiError::new(400, "InvalidHeaderValue", "x-ms-range does not match the body."))?;
    require!(
        range.start.is_multiple_of(SECTOR) && range.end.is_multiple_of(SECTOR) && range.end <= length,
        416,
        "InvalidPageRange",
        "The page range specified is invalid."
    );
    Ok(range)
}
