use talos_cloud_core::{Error, Result};

/// One page of a list, and the page number, token or link that leads to the next.
#[non_exhaustive]
pub struct Page<T, Cursor> {
    /// What is on this page.
    pub items: Vec<T>,
    /// `None` on the last page.
    pub next: Option<Cursor>,
}

impl<T, Cursor> Page<T, Cursor> {
    /// `next` is `None` on the last page.
    pub fn new(items: Vec<T>, next: Option<Cursor>) -> Self {
        Self { items, next }
    }
}

/// Reads a list to its end. `read` gets no cursor for the first page.
pub async fn all_pages<T, Cursor, Reading>(read: impl Fn(Option<Cursor>) -> Reading) -> Result<Vec<T>>
where
    Cursor: Clone + PartialEq,
    Reading: Future<Output = Result<Page<T, Cursor>>>,
{
    let (mut items, mut followed) = (Vec::new(), Vec::new());
    loop {
        let page = read(followed.last().cloned()).await?;
        items.extend(page.items);
        match page.next {
            None => return Ok(items),
            Some(next) if followed.contains(&next) => return Err(Error::permanent("the list's pages run in a circle")),
            Some(next) => followed.push(next),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_page_is_read_in_order() {
        let read = async |page: Option<u8>| {
            let page = page.unwrap_or(1);
            Ok(Page { items: vec![page], next: (page < 3).then_some(page + 1) })
        };
        assert_eq!(all_pages(read).await.unwrap(), [1, 2, 3]);
    }

    #[tokio::test]
    async fn pages_that_never_end_are_an_error() {
        let error = all_pages(async |_| Ok(Page { items: vec![()], next: Some(2) })).await.unwrap_err();
        assert!(error.message().contains("circle"), "{error}");
    }
}
