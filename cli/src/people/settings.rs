//! The settings that `run` gives to a new run, and `extend` to a live one.

use anyhow::ensure;
use runwarden::protocol::{
    Allowance, BudgetChanges, CreateRun, ErrorCode, OnLoop, PatchRun, limits::ATTEMPTS,
};

use crate::{arguments::api_word, client::ApiError};

/// Nobody means fewer tokens than this, so a smaller bare number may well be dollars.
const FEWEST_BARE_TOKENS: f64 = 1000.0;
/// The keys of a request that the first release does not know, and the options that set them.
const NEW_KEYS: [(&str, &str); 9] = [
    ("owner", "--owner"),
    ("title", "--title"),
    ("warned", "--warned"),
    ("nudges", "--nudges"),
    ("onLoop", "--on-loop"),
    ("budget", "--budget"),
    ("retries", "--retries"),
    ("secrets", "--secret"),
    ("collect", "the limit `collect`"),
];

#[derive(Default, PartialEq, clap::Args)]
pub struct Settings {
    /// How often a stuck agent is interrupted before the run fails
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub nudges: Option<u32>,
    /// warn, stop or ignore
    #[arg(long, value_name = "ACTION", value_parser = api_word::<OnLoop>)]
    pub on_loop: Option<OnLoop>,
    /// What it may spend in all: tokens (500k, 2M), dollars (5usd, 5.00, '$5') or none; may be repeated
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    pub budget: Vec<BudgetChanges>,
    /// How often its runner starts it again if its sandbox is lost
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub retries: Option<u32>,
}

impl Settings {
    pub fn add_to(&self, body: &mut CreateRun) -> anyhow::Result<()> {
        body.nudges = self.nudges;
        body.on_loop = self.on_loop;
        body.budget = self.whole_budget()?;
        body.retries = self.retries;
        Ok(())
    }

    pub fn patch(&self) -> anyhow::Result<PatchRun> {
        let mut patch = PatchRun::default();
        patch.nudges = self.nudges.map(Some);
        patch.on_loop = self.on_loop.map(Some);
        patch.budget = self.whole_budget()?.map(Some);
        patch.retries = self.retries.map(Some);
        Ok(patch)
    }

    fn whole_budget(&self) -> anyhow::Result<Option<BudgetChanges>> {
        let mut whole = BudgetChanges::default();
        for part in &self.budget {
            for (whole, part, unit) in [
                (&mut whole.tokens, part.tokens, "tokens"),
                (&mut whole.usd, part.usd, "dollars"),
            ] {
                ensure!(
                    whole.is_none() || part.is_none(),
                    "--budget sets the limit in {unit} twice"
                );
                *whole = whole.or(part);
            }
        }
        Ok((!self.budget.is_empty()).then_some(whole))
    }
}

/// Says which option the coordinator is too old for, if that is why it refused a request.
pub fn too_old(error: &ApiError) -> Option<String> {
    let (_, option) = NEW_KEYS
        .into_iter()
        .find(|(key, _)| is_unknown(error, key))?;
    Some(format!(
        "this coordinator is too old for {option}: update it, or leave that out"
    ))
}

/// Whether the coordinator refused a request because it does not know this key.
pub fn is_unknown(error: &ApiError, key: &str) -> bool {
    let text = error.to_string();
    let refusals = [
        format!("unknown field `{key}`"),
        format!("unknown query parameter \"{key}\""),
        format!("unknown limit `{key}`"),
    ];
    error.kind() == Some(ErrorCode::InvalidRequest)
        && refusals.iter().any(|refusal| text.contains(refusal))
}

fn count(text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| *count <= ATTEMPTS);
    count.ok_or_else(|| format!("expected a whole number from 0 to {ATTEMPTS}"))
}

/// Reads a number of tokens or of dollars. Its unit, or else its form, says which.
fn amount(text: &str) -> Result<BudgetChanges, String> {
    let text = text.trim().to_lowercase();
    let without = |units: &[&str]| {
        units.iter().find_map(|unit| {
            let rest = text
                .strip_prefix(unit)
                .or_else(|| text.strip_suffix(unit))?;
            Some(rest.trim_matches([' ', '=']))
        })
    };
    let cents = text.split_once('.').filter(|(whole, cents)| {
        !whole.is_empty() && matches!(cents.len(), 1 | 2) && cents.parse::<u8>().is_ok()
    });
    let mut budget = BudgetChanges::default();
    if let Some(number) = without(&["tokens"]) {
        budget.tokens = Some(Some(Allowance::parse_tokens(number)?));
    } else if let Some(number) = without(&["$", "usd", "dollars"]).or(cents.map(|_| &*text)) {
        budget.usd = Some(Some(Allowance::parse_usd(number)?));
    } else {
        match Allowance::parse_tokens(&text) {
            Ok(Allowance::Unlimited) => {
                budget.tokens = Some(Some(Allowance::Unlimited));
                budget.usd = budget.tokens;
            }
            Ok(tokens) if tokens.amount() >= Some(FEWEST_BARE_TOKENS) => {
                budget.tokens = Some(Some(tokens));
            }
            _ => {
                return Err("expected tokens, such as 500k, or dollars, such as 5usd \
                    (a shell takes $5 for a variable unless it is in single quotes)"
                    .to_owned());
            }
        }
    }
    Ok(budget)
}

#[cfg(test)]
mod tests {
    use runwarden::protocol::Json;

    use super::*;

    fn budget(amounts: &[&str]) -> Result<String, String> {
        let settings = Settings {
            budget: amounts
                .iter()
                .copied()
                .map(amount)
                .collect::<Result<_, _>>()?,
            ..Settings::default()
        };
        let budget = settings.whole_budget().map_err(|error| error.to_string())?;
        Ok(Json::of(&budget).as_str().to_owned())
    }

    #[test]
    fn a_budget_is_understood_as_people_type_it() {
        for text in [
            "1500000",
            "1,500,000",
            "1500k",
            "1.5M",
            " 1.5m tokens",
            "tokens=1_500_000",
        ] {
            assert_eq!(
                budget(&[text]).unwrap(),
                r#"{"tokens":1500000.0}"#,
                "{text}"
            );
        }
        for text in [
            "$5",
            "5$",
            "5.00",
            "5.0",
            "5usd",
            "5 USD",
            "usd=5",
            "usd=$5",
            "5 dollars",
        ] {
            assert_eq!(budget(&[text]).unwrap(), r#"{"usd":5.0}"#, "{text}");
        }
        assert_eq!(
            budget(&["None"]).unwrap(),
            r#"{"tokens":"none","usd":"none"}"#
        );
        let both = budget(&["50tokens", "usd=none"]).unwrap();
        assert_eq!(both, r#"{"tokens":50.0,"usd":"none"}"#);
        assert_eq!(budget(&[]).unwrap(), "null");
    }

    #[test]
    fn an_unclear_budget_is_refused() {
        // The first three are what a shell leaves of $5, $25 and $5.50.
        for text in ["", "5", ".50", "1.000", "5,50", "0", "-5k", "€5", "lots"] {
            assert!(budget(&[text]).unwrap_err().contains("5usd"), "{text}");
        }
        assert!(budget(&["$0"]).unwrap_err().contains("above 0"));
        assert!(budget(&["1M", "2M"]).unwrap_err().contains("tokens twice"));
    }

    #[test]
    fn any_text_gives_a_limit_or_an_error() {
        let parts = [
            "$", "usd", "tokens", "=", " ", ".", ",", "0", "15", "k", "é", "none",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..6))
                .filter_map(|_| rng.choice(parts))
                .collect();
            assert_ne!(amount(&text), Ok(BudgetChanges::default()), "{text}");
        }
    }
}
