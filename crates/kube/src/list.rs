use std::fmt::Debug;

use kube::Resource;
use kube::api::{Api, ListParams};
use serde::de::DeserializeOwned;

/// As kubectl has it.
const PAGE_SIZE: u32 = 500;

/// What `keep` makes of each object. A large cluster's would not fit in memory at once, nor arrive in time.
pub(crate) async fn list<Kind: Resource + Clone + DeserializeOwned + Debug, Kept>(
    api: Api<Kind>,
    selector: ListParams,
    mut keep: impl FnMut(Kind) -> Option<Kept>,
) -> kube::Result<Vec<Kept>> {
    let (mut params, mut kept) = (selector.limit(PAGE_SIZE), Vec::new());
    loop {
        let page = api.list(&params).await?;
        kept.extend(page.items.into_iter().filter_map(&mut keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}
