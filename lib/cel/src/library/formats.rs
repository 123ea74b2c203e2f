//! The forms of Kubernetes' own names, and some of OpenAPI's: `format.dns1123Label().validate(self)`.

use kicksled_model::names;

use super::{Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::Error;
use crate::value::Val;

type Validation = Result<(), &'static str>;

pub(crate) struct Format {
    pub(crate) name: &'static str,
    check: fn(&str) -> Validation,
}

/// Each format can be had by its name, and from a function of that name.
macro_rules! formats {
    ($($name:literal => $check:expr,)*) => {
        const FORMATS: &[Format] = &[$(Format { name: $name, check: $check },)*];

        pub(super) const TABLE: &[Function] = &[
            $(function(concat!("format.", $name), "-> Format", ONE, |_| named($name).ok_or(Error::NoOverload)),)*
            NAMED,
            VALIDATE,
        ];
    };
}

formats! {
    "dns1123Label" => names::dns_label,
    "dns1123Subdomain" => names::dns_subdomain,
    "dns1035Label" => names::dns_1035_label,
    "dns1123LabelPrefix" => |text| names::dns_label(&completed(text)),
    "dns1123SubdomainPrefix" => |text| names::dns_subdomain(&completed(text)),
    "dns1035LabelPrefix" => |text| names::dns_1035_label(&completed(text)),
    "qualifiedName" => names::qualified_name,
    "labelValue" => names::label_value,
    "uri" => |text| require("uri", text, "invalid URI"),
    "uuid" => |text| require("uuid", text, "does not match the UUID format"),
    "byte" => |text| require("byte", text, "invalid base64"),
    "date" => |text| require("date", text, "invalid date"),
    "datetime" => |text| require("date-time", text, "invalid datetime"),
}

const NAMED: Function =
    function("format.named", "string -> optional<Format>", ONE, |call| Ok(Val::optional(named(call.text(0)?))));

/// Returns the problems, so an empty optional means that the text is valid.
const VALIDATE: Function =
    method("validate", "Format, string -> optional<list<string>>", CostModel::Validate, |call| {
        let Val::Format(format) = call.arguments[0] else { return Err(Error::NoOverload) };
        Ok(Val::optional((format.check)(call.text(1)?).err().map(|problem| vec![problem.into()].into())))
    });

fn named<'a>(name: &str) -> Option<Val<'a>> {
    FORMATS.iter().find(|format| format.name == name).map(Val::Format)
}

/// A prefix may end in a dash, since more will follow. Upstream puts one letter in place of its last two characters.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
        Some(stem) => format!("{}a", &stem[..stem.floor_char_boundary(stem.len() - 1)]),
        None => prefix.to_owned(),
    }
}

pub(super) fn is_of_format(format: &str, text: &str) -> bool {
    kicksled_model::format::Format::named(format).is_some_and(|format| format.allows(text))
}

fn require(format: &str, text: &str, problem: &'static str) -> Validation {
    if is_of_format(format, text) { Ok(()) } else { Err(problem) }
}
