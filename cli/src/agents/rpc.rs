//! One end of a JSON-RPC connection that has a message on each line. There is no I/O here: whatever
//! sends a message returns its line, for the caller to write.

use std::{borrow::Cow, collections::BTreeMap};

use runwarden::protocol::{Json, scan::Node};
use serde::Serialize;
use serde_json::json;

const METHOD_NOT_FOUND: i64 = -32601;

/// Matches responses to requests. `Purpose` is what the caller wants to remember about a request.
pub struct Peer<Purpose> {
    last_id: u64,
    pending: BTreeMap<u64, Purpose>,
}

/// A message from the other end.
#[derive(Debug, PartialEq)]
pub enum Incoming<'a, Purpose> {
    Response {
        purpose: Purpose,
        result: Result<Node<'a>, Failure<'a>>,
    },
    /// The other end waits until this gets an answer, even if that is only a refusal.
    Request {
        id: RequestId,
        method: Cow<'a, str>,
        params: Node<'a>,
    },
    Notification {
        method: Cow<'a, str>,
        params: Node<'a>,
    },
}

/// The `error` of a response.
#[derive(Debug, PartialEq)]
pub struct Failure<'a> {
    pub code: Option<i64>,
    pub message: Cow<'a, str>,
    pub data: Node<'a>,
}

/// The id of a request from the other end, exactly as that wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestId(Json);

impl<Purpose> Default for Peer<Purpose> {
    fn default() -> Self {
        Self {
            last_id: 0,
            pending: BTreeMap::new(),
        }
    }
}

impl<Purpose> Peer<Purpose> {
    /// The line of a request. Its response will come with `purpose`. Ids count up from 1.
    #[must_use]
    pub fn request(&mut self, purpose: Purpose, method: &str, params: impl Serialize) -> String {
        self.last_id += 1;
        self.pending.insert(self.last_id, purpose);
        line([
            ("id", Json::of(&self.last_id)),
            ("method", Json::of(method)),
            ("params", Json::of(&params)),
        ])
    }

    /// `None` if the line is not JSON-RPC, or answers no pending request. The `jsonrpc` member is
    /// not required, because Codex leaves it out.
    pub fn read<'a>(&mut self, line: &'a str) -> Option<Incoming<'a, Purpose>> {
        let [id, method, params, result, error] =
            Node::pick_from(line, ["id", "method", "params", "result", "error"])?;
        if !method.is_null() {
            let method = method.string()?;
            if id.is_null() {
                return Some(Incoming::Notification { method, params });
            }
            let id = RequestId::of(id);
            return Some(Incoming::Request { id, method, params });
        }
        let purpose = self.pending.remove(&id.text().parse().ok()?)?;
        let result = if error.is_null() {
            Ok(result)
        } else {
            Err(Failure::read(error))
        };
        Some(Incoming::Response { purpose, result })
    }
}

impl<'a> Failure<'a> {
    fn read(error: Node<'a>) -> Self {
        let [code, message, data] = error.pick(["code", "message", "data"]);
        Self {
            code: code.raw().parse().ok(),
            message: message.string().unwrap_or_else(|| error.text()),
            data,
        }
    }
}

impl RequestId {
    /// An id that is an array or an object is not valid, and JSON-RPC answers it with `null`.
    pub fn of(id: Node<'_>) -> Self {
        let is_valid = !id.raw().starts_with(['[', '{']);
        Self(Json::of(&is_valid.then_some(id)))
    }

    /// The line that answers this request.
    #[must_use]
    pub fn respond(&self, result: impl Serialize) -> String {
        line([("id", self.0.clone()), ("result", Json::of(&result))])
    }

    /// The line that says that this request's method is not known here.
    #[must_use]
    pub fn refuse_unknown(&self) -> String {
        let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
        line([("id", self.0.clone()), ("error", Json::of(&error))])
    }
}

/// The line of a notification.
#[must_use]
pub fn notification(method: &str, params: impl Serialize) -> String {
    line([("method", Json::of(method)), ("params", Json::of(&params))])
}

fn line<const N: usize>(members: [(&str, Json); N]) -> String {
    let mut message = BTreeMap::from(members);
    message.insert("jsonrpc", Json::of("2.0"));
    format!("{}\n", Json::of(&message).as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_finds_its_request_once_in_any_order() {
        let mut peer = Peer::default();
        assert_eq!(
            peer.request('a', "first", json!({"text": "x\ny"})),
            "{\"id\":1,\"jsonrpc\":\"2.0\",\"method\":\"first\",\"params\":{\"text\":\"x\\ny\"}}\n"
        );
        let _ = peer.request('b', "second", json!({}));
        let failure = Failure {
            code: Some(-1),
            message: "no".into(),
            data: Node::default(),
        };
        assert_eq!(
            peer.read(r#"{"id":2,"error":{"code":-1,"message":"no"}}"#),
            Some(Incoming::Response {
                purpose: 'b',
                result: Err(failure)
            })
        );
        let answer = r#"{"id":1,"result":null}"#;
        assert_eq!(
            peer.read(answer),
            Some(Incoming::Response {
                purpose: 'a',
                result: Ok(Node::default())
            })
        );
        assert_eq!(peer.read(answer), None);
    }

    #[test]
    fn a_request_is_answered_with_its_own_id() {
        for given in ["0", "1", r#""a\"b""#, "18446744073709551616"] {
            let mut peer = Peer::default();
            let _ = peer.request((), "ours", json!({}));
            let request = format!(r#"{{"id":{given},"method":"theirs"}}"#);
            let Some(Incoming::Request { id, .. }) = peer.read(&request) else {
                panic!("{request} was not read as a request");
            };
            for answer in [id.respond(true), id.refuse_unknown()] {
                assert_eq!(Node::parse(&answer).unwrap().get("id").raw(), given);
            }
            assert!(id.refuse_unknown().contains("-32601"));
        }
    }

    #[test]
    fn damaged_lines_never_answer_a_request_twice() {
        let lines = [
            r#"{"id":1,"result":{"a":[1,"\ud83d"]}}"#,
            r#"{"id":"2","error":{"code":-1,"message":"no","data":{}}}"#,
            r#"{"id":1,"method":"m","params":[]}"#,
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut answered = 0;
        for _ in 0..500 {
            let mut peer = Peer::default();
            let _ = [1, 2].map(|purpose| peer.request(purpose, "m", ()));
            let mut seen = Vec::new();
            for _ in 0..10 {
                let mut line = lines[random.usize(..lines.len())].to_owned();
                let at = random.usize(..line.len());
                let end = (at + random.usize(..3)).min(line.len());
                let noise = ["", "\"", "{", "]", "1", "null", "\\", "é"];
                line.replace_range(at..end, noise[random.usize(..noise.len())]);
                if let Some(Incoming::Response { purpose, .. }) = peer.read(&line) {
                    assert!(!seen.contains(&purpose), "{line}");
                    seen.push(purpose);
                }
            }
            answered += seen.len();
        }
        assert!(answered > 0);
    }
}
