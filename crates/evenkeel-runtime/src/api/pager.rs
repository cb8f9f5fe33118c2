//! Lists a page at a time. kube does so only inside a watcher.

use kube::api::{ListParams, ObjectList};

/// How far one list has come.
pub struct Pager {
    /// `None` after the last page, and after an error.
    next: Option<ListParams>,
}

impl Pager {
    /// A list of what `params` select, with at most `size` objects in a page.
    pub fn new(params: ListParams, size: u32) -> Self {
        Self { next: Some(params.limit(size)) }
    }

    /// The next page, if there is one. `list` makes the request, with its own time limit and retries.
    pub async fn next<K: Clone, E, F>(
        &mut self,
        list: impl FnOnce(ListParams) -> F,
    ) -> Result<Option<ObjectList<K>>, E>
    where
        F: Future<Output = Result<ObjectList<K>, E>>,
    {
        let Some(params) = self.next.take() else { return Ok(None) };
        let page = list(params.clone()).await?;
        let token = page.metadata.continue_.as_deref().filter(|token| !token.is_empty());
        self.next = token.map(|token| params.continue_token(token));
        Ok(Some(page))
    }
}

#[tokio::test]
async fn a_list_goes_on_past_an_empty_page_and_ends_at_an_empty_token() {
    let mut pager = Pager::new(ListParams::default().labels("a"), 2);
    let mut listed = Vec::<u8>::new();
    let list = |params: ListParams| async move {
        assert_eq!((params.limit, params.label_selector.as_deref()), (Some(2), Some("a")));
        let (items, token) = match params.continue_token.as_deref() {
            None => (vec![1, 2], "second"),
            Some("second") => (vec![], "third"),
            Some("third") => (vec![3], ""),
            Some(other) => panic!("it asks for {other:?}"),
        };
        serde_json::from_value(serde_json::json!({"metadata": {"continue": token}, "items": items}))
    };
    while let Some(page) = pager.next::<u8, _, _>(list).await.unwrap() {
        listed.extend(page);
    }
    assert_eq!(listed, [1, 2, 3]);
}
