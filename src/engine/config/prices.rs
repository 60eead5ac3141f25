//! The app's `PRICES`, and what tokens cost by them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    engine::{json, text::quote},
    protocol::Json,
};

const EXAMPLE: &str = r#"write it as {"MODEL": {"input": 3, "output": 15, "cachedInput": 0.3, "cacheWriteInput": 3.75}}"#;

#[derive(Default)]
pub(crate) struct Prices(Vec<(String, Price)>);

/// US dollars for a million tokens. The two kinds of cached input cost as `input` unless they are given.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write_input: Option<f64>,
}

/// One entry of AG-UI's `usage`. `input` includes the two kinds of cached input.
pub(crate) struct TokenCounts {
    model: Option<String>,
    input: f64,
    output: f64,
    cached_input: f64,
    cache_write_input: f64,
    pub total: f64,
}

impl TokenCounts {
    /// A count that is missing, or is no number, is 0.
    pub fn read(entry: &str) -> Self {
        let [model, counts @ ..] = json::members(
            entry,
            [
                "model",
                "inputTokens",
                "outputTokens",
                "cachedInputTokens",
                "cacheWriteInputTokens",
                "totalTokens",
            ],
        );
        let [input, output, cached_input, cache_write_input, total] =
            counts.map(|count| json::amount(count).unwrap_or(0.0));
        Self {
            model: model.and_then(json::string).map(String::from),
            input,
            output,
            cached_input,
            cache_write_input,
            total: total.max(input + output),
        }
    }
}

impl Prices {
    pub fn read(text: &str) -> Result<Self, String> {
        let models: BTreeMap<String, Json> = serde_json::from_str(text)
            .map_err(|_| format!("it is not a JSON object: {EXAMPLE}"))?;
        let prices = models.into_iter().map(|(model, price)| {
            match price.parse::<Price>().ok().filter(Price::is_sound) {
                Some(price) => Ok((model, price)),
                None => Err(format!(
                    "the price of {} is wrong: {EXAMPLE}",
                    quote(&model)
                )),
            }
        });
        prices.collect::<Result<_, _>>().map(Self)
    }

    pub fn models(&self) -> Vec<String> {
        self.0.iter().map(|(model, _)| model.clone()).collect()
    }

    /// `None` unless some tokens were used, and every model that used any has a price.
    pub fn cost(&self, usage: &[TokenCounts]) -> Option<f64> {
        let mut millionths = None;
        for counts in usage.iter().filter(|counts| counts.total > 0.0) {
            // A bare total does not say which price applies.
            if counts.input + counts.output == 0.0 {
                return None;
            }
            let (_, price) = self
                .0
                .iter()
                .find(|(model, _)| Some(model) == counts.model.as_ref())?;
            *millionths.get_or_insert(0.0) += price.of(counts);
        }
        millionths.map(|millionths: f64| millionths.round() / 1e6)
    }
}

impl Price {
    fn is_sound(&self) -> bool {
        let prices = [
            Some(self.input),
            Some(self.output),
            self.cached_input,
            self.cache_write_input,
        ];
        prices
            .into_iter()
            .flatten()
            .all(|price| (0.0..=1e9).contains(&price))
    }

    /// In millionths of a dollar.
    fn of(&self, counts: &TokenCounts) -> f64 {
        let fresh = (counts.input - counts.cached_input - counts.cache_write_input).max(0.0);
        fresh * self.input
            + counts.cached_input * self.cached_input.unwrap_or(self.input)
            + counts.cache_write_input * self.cache_write_input.unwrap_or(self.input)
            + counts.output * self.output
    }
}
