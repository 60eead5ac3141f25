//! Where a page of a thread's conversation starts.

use crate::{engine::store::RunKey, protocol::Seq};

#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// The run whose place in the conversation this is.
    pub place: RunKey,
    /// The run that is being listed: that one, or a retry of it.
    pub run: RunKey,
    /// The run that was listed before it.
    pub previous: Option<RunKey>,
    /// The first run whose output was left out because it had not ended.
    pub active: Option<RunKey>,
    /// The log is read from after this event. `None` until the opening messages are listed.
    pub after: Option<Seq>,
    /// The presenter's bookmark at that event.
    pub bookmark: u64,
    /// How many opening messages, or how many items after that event, are on earlier pages.
    pub skip: u64,
}

impl Cursor {
    pub const START: Self = Self {
        place: RunKey(1),
        run: RunKey(1),
        previous: None,
        active: None,
        after: None,
        bookmark: 0,
        skip: 0,
    };

    pub fn read(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(str::parse::<u32>);
        let mut next = || numbers.next()?.ok();
        let key = |number| (number > 0).then_some(RunKey(number));
        let cursor = Self {
            place: key(next()?)?,
            run: key(next()?)?,
            previous: key(next()?),
            active: key(next()?),
            after: next()?.checked_sub(1).map(|read| Seq(i64::from(read) - 1)),
            bookmark: next()?.into(),
            skip: next()?.into(),
        };
        let is_sound = cursor.place <= cursor.run && cursor.run.0 < u32::MAX;
        (is_sound && numbers.next().is_none()).then_some(cursor)
    }

    pub fn text(&self) -> String {
        let number = |key: Option<RunKey>| key.map_or(0, |key| key.0);
        format!(
            "{}.{}.{}.{}.{}.{}.{}",
            self.place.0,
            self.run.0,
            number(self.previous),
            number(self.active),
            self.after.map_or(0, |after| after.0 + 2),
            self.bookmark,
            self.skip
        )
    }

    /// The start of the run at `place`.
    pub fn at(self, place: RunKey) -> Self {
        Self {
            place,
            run: place,
            previous: self.previous,
            active: self.active,
            ..Self::START
        }
    }

    pub fn next_place(self) -> Self {
        self.at(RunKey(self.place.0 + 1))
    }

    /// The start of the log of `run`, in the same place.
    pub fn at_log_of(self, run: RunKey) -> Self {
        Self {
            run,
            after: Some(Seq::NONE),
            ..self.at(self.place)
        }
    }
}
