//! Reads variables, and collects a warning for each that is wrong.

use super::{
    Auth, Environment, Target,
    urls::{http_url, is_remote_ip_address, origin_of},
};
use crate::{engine::text::quote, protocol::SigningSecret};

pub(super) struct Reader<'a> {
    env: &'a dyn Environment,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(env: &'a dyn Environment) -> Self {
        Self {
            env,
            warnings: Vec::new(),
        }
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.warnings
    }

    fn text(&self, name: &str) -> Option<String> {
        self.env
            .variable(name)
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    }

    fn list(&self, name: &str) -> Vec<String> {
        let text = self.text(name).unwrap_or_default();
        let items = serde_json::from_str::<Vec<String>>(&text)
            .unwrap_or_else(|_| text.split(',').map(str::to_owned).collect());
        items
            .iter()
            .map(|item| item.trim().to_owned())
            .filter(|item| !item.is_empty())
            .collect()
    }

    pub fn parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(&self.text(name)?)
            .map_err(|why| {
                self.warnings
                    .push(format!("{name}: {why}; the default applies"))
            })
            .ok()
    }

    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(name, |text| {
            let choice = choices
                .iter()
                .find(|(word, _)| word.eq_ignore_ascii_case(text));
            choice.map(|(_, value)| *value).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                format!("{} is not one of {}", quote(text), words.join(", "))
            })
        })
    }

    pub fn auth(&mut self) -> Auth {
        if self.choice("AUTH", &[("key", false), ("none", true)]) != Some(true) {
            return Auth::Keys(self.list("API_KEY"));
        }
        self.warnings
            .push("AUTH: \"none\" lets anyone who reaches this Worker act as the app".into());
        Auth::Open
    }

    pub fn origins(&mut self) -> Vec<String> {
        let mut origins = Vec::new();
        for item in self.list("ALLOWED_ORIGINS") {
            match origin_of(&item).or_else(|| (item == "*").then(|| item.clone())) {
                Some(origin) => origins.push(origin),
                None => self.warnings.push(format!(
                    "ALLOWED_ORIGINS: {} is not an origin such as https://example.com; it is ignored",
                    quote(&item)
                )),
            }
        }
        origins
    }

    pub fn target(&mut self, name: &'static str) -> Option<Target> {
        let url = self.text(&format!("{name}_URL"));
        let is_bound = self.env.has_service(name);
        if url.is_none() && !is_bound {
            return None;
        }
        if url.is_some() && is_bound {
            self.warnings.push(format!(
                "{name}_URL: ignored, because the {name} binding is set"
            ));
        }
        let secret = self
            .text(&format!("{name}_SECRET"))
            .map(|text| text.parse::<SigningSecret>())
            .transpose();
        if matches!(&secret, Ok(Some(secret)) if secret.is_weak()) {
            self.warnings.push(format!(
                "{name}_SECRET: it is under 24 bytes, so it can be guessed; \
                 make a new one with: echo \"whsec_$(openssl rand -base64 32)\""
            ));
        }
        if !is_bound && url.as_deref().is_some_and(is_remote_ip_address) {
            self.warnings.push(format!(
                "{name}_URL: a Worker on Cloudflare cannot fetch an IP address; use a host name"
            ));
        }
        let problem = match (url.filter(|_| !is_bound).as_deref().map(http_url), secret) {
            (_, Err(why)) => format!("{name}_SECRET: {why}"),
            (None, Ok(secret)) => return Some(Target::Service(name, secret)),
            (Some(Ok(url)), Ok(Some(secret))) => return Some(Target::Url(url, secret)),
            (Some(Ok(_)), Ok(None)) => format!("{name}_URL needs the secret {name}_SECRET"),
            (Some(Err(why)), _) => format!("{name}_URL: {why}"),
        };
        self.warnings
            .push(format!("{problem}; nothing is sent there"));
        Some(Target::Broken(problem))
    }
}
