use serde::Serialize;

/// What the whole cluster costs in a month, before tax and traffic.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// A code such as `EUR`.
    pub currency: String,
    /// What it is made of.
    pub items: Vec<CostItem>,
}

/// Things of one kind and price.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CostItem {
    /// What they are.
    pub description: String,
    /// How many there are.
    pub count: usize,
    /// The price of one for a month.
    pub monthly_each: f64,
}

impl CostItem {
    /// `count` things at that price each.
    pub fn new(description: impl Into<String>, count: usize, monthly_each: f64) -> Self {
        Self { description: description.into(), count, monthly_each }
    }
}

impl Cost {
    /// Items that are priced in one currency.
    pub fn new(currency: impl Into<String>, items: Vec<CostItem>) -> Self {
        Self { currency: currency.into(), items }
    }

    /// The sum of the items.
    pub fn monthly(&self) -> f64 {
        self.items.iter().map(|item| item.monthly_each * item.count as f64).sum()
    }
}
