//! A point in time, to the second, which is all that Kubernetes stores.

use std::{borrow::Cow, fmt, ops::Add, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{duration::HumanDuration, meta::Text};

/// RFC 3339, and so the API server, takes no earlier time.
const YEAR_ZERO: i64 = -62_167_219_200;
pub const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixSeconds(pub i64);

impl UnixSeconds {
    pub fn now() -> Self {
        Self(Timestamp::now().as_second())
    }

    /// Milliseconds since 1970, for what must be ordered within a second.
    pub fn now_in_millis() -> i64 {
        Timestamp::now().as_millisecond()
    }

    /// Whole seconds since `earlier`; none if clocks disagree on the order.
    pub fn seconds_since(self, earlier: Self) -> u64 {
        u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0)
    }

    pub fn since(self, earlier: Self) -> HumanDuration {
        HumanDuration::from_secs(self.seconds_since(earlier))
    }

    /// The start of its UTC day.
    pub fn midnight(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(DAY)))
    }

    pub fn next_midnight(self) -> Self {
        Self(self.midnight().0.saturating_add(DAY))
    }

    /// Its UTC day, as in 2026-01-31.
    pub fn date(self) -> String {
        self.timestamp().strftime("%Y-%m-%d").to_string()
    }

    /// The start of such a day.
    pub fn of_date(date: &str) -> Option<Self> {
        format!("{date}T00:00:00Z").parse().ok().map(|time: Timestamp| Self(time.as_second()))
    }

    /// How long the wall clock needs to reach this moment.
    pub fn remaining(self) -> Duration {
        let millis = self.0.saturating_mul(1000).saturating_sub(Timestamp::now().as_millisecond());
        Duration::from_millis(u64::try_from(millis).unwrap_or(0))
    }

    /// The API server stores years that `Timestamp` cannot hold. Such a time reads as the first or the last that it can.
    fn parse(text: &str) -> Option<Self> {
        let out_of_range = || {
            let year: i64 = text[..text.get(1..)?.find('-')? + 1].parse().ok()?;
            (year >= 9999).then_some(Timestamp::MAX).or((year < 0).then(|| Timestamp::constant(YEAR_ZERO, 0)))
        };
        text.parse().ok().or_else(out_of_range).map(|time: Timestamp| Self(time.as_second()))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0.max(YEAR_ZERO)).unwrap_or(Timestamp::MAX)
    }
}

impl Add<HumanDuration> for UnixSeconds {
    type Output = Self;

    fn add(self, span: HumanDuration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.get().as_millis().div_ceil(1000)).unwrap_or(i64::MAX)))
    }
}

impl From<&Time> for UnixSeconds {
    fn from(time: &Time) -> Self {
        Self(time.0.as_second())
    }
}

impl From<UnixSeconds> for Time {
    fn from(moment: UnixSeconds) -> Self {
        Self(moment.timestamp())
    }
}

impl fmt::Display for UnixSeconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

impl Serialize for UnixSeconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for UnixSeconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Text::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| D::Error::custom("expected a time in the form of RFC 3339"))
    }
}

impl JsonSchema for UnixSeconds {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_time_that_the_api_server_stores_can_be_read_and_written_again() {
        let read = |text: &str| serde_json::from_value::<UnixSeconds>(text.into()).ok();
        assert_eq!(read("1970-01-01T01:00:07+01:00"), Some(UnixSeconds(7)));
        for late in ["9999-12-31T23:59:59Z", "10000-01-01T00:59:59Z", "292277026596-12-04T15:30:07Z"] {
            assert_eq!(read(late).unwrap().to_string(), "9999-12-30T22:00:00Z");
        }
        let early = read("-0001-12-31T23:00:00Z").unwrap();
        assert_eq!(early.to_string(), "0000-01-01T00:00:00Z");
        assert_eq!(UnixSeconds(i64::MIN).to_string(), early.to_string());
        assert_eq!(["", "soon", "2026-13-01T00:00:00Z", "é-"].map(read), [None; 4]);
    }
}
