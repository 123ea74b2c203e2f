//! Reads a pattern by Go's rules, and writes it in Rust's syntax, in a form that can mean only one thing.
//!
//! Each character is written as its number: `[a&&b]` becomes `[\x{61}\x{26}\x{26}\x{62}]`. The same pass adds up how
//! large the automaton would be, since a pattern as short as `(a{1000}){1000}` asks for a million states.

/// Go's limit on a count, and on the product of counts that are inside each other.
const MAX_COPIES: usize = 1000;
/// Sizes are rough numbers of states. There is room for `\pL{1000}` four times.
const MAX_SIZE: usize = 2_100_000;
const CLASS_SIZE: usize = 10;
const UNICODE_CLASS_SIZE: usize = 500;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// A class of no characters.
const NOTHING: &str = "[0&&1]";

/// The pattern in Rust's syntax, and its size.
pub(super) fn translate(source: &str) -> Result<(String, usize), String> {
    Translator { rest: source, ..Translator::default() }.translate()
}

/// What a part of a pattern comes to once its repetitions are written out.
#[derive(Clone, Copy, Default)]
struct Cost {
    size: usize,
    /// How often its most repeated part occurs.
    copies: usize,
}

impl Cost {
    fn of(size: usize) -> Self {
        Self { size, copies: 1 }
    }

    fn and(self, other: Self) -> Self {
        Self { size: self.size + other.size, copies: self.copies.max(other.copies) }
    }
}

/// What a character or an escape stands for.
enum Atom {
    /// Not a `char`, because Go lets a pattern name surrogates.
    Code(u32),
    /// A class in Rust's syntax, and its size.
    Class(String, usize),
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// Flags that have been read and not yet written. In Go, `a(?i)*` repeats the `a`.
    flags: String,
    /// The flag `U`, which is applied here since it may change between an item and its repetition.
    is_lazy: bool,
    unicode_classes: usize,
}

impl Translator<'_> {
    fn translate(mut self) -> Result<(String, usize), String> {
        // The cost of each open group so far, then of this group up to its last item, then of that item.
        let (mut outer, mut group, mut last) = (Vec::new(), Cost::default(), None::<Cost>);
        let mut repeated = false;
        while !self.rest.is_empty() {
            let was_repeated = std::mem::take(&mut repeated);
            if let Some(count) = self.repetition() {
                let item = last.filter(|_| !was_repeated).ok_or("a repetition must follow something to repeat")?;
                if item.copies.max(1).saturating_mul(count) > MAX_COPIES {
                    return Err(format!("nothing may be repeated more than {MAX_COPIES} times"));
                }
                last = Some(Cost { size: (item.size + 1) * count.max(1), copies: item.copies.max(1) * count });
                repeated = true;
            } else if !self.nothing()? {
                group = group.and(last.take().unwrap_or_default());
                self.out += &std::mem::take(&mut self.flags);
                if self.eat("|") {
                    self.out.push('|');
                } else if self.eat("(") {
                    outer.push((std::mem::take(&mut group), self.is_lazy));
                    self.opening()?;
                } else if self.eat(")") {
                    self.out.push(')');
                    last = Some(group.and(Cost::of(1)));
                    (group, self.is_lazy) = outer.pop().ok_or("a ')' closes nothing")?;
                } else {
                    last = Some(Cost::of(self.item()?));
                }
            }
            if (group.size + last.unwrap_or_default().size).max(self.unicode_classes * UNICODE_CLASS_SIZE) > MAX_SIZE {
                return Err("the pattern is too large".into());
            }
        }
        let size = group.and(last.unwrap_or_default()).size;
        if outer.is_empty() { Ok((self.out, size)) } else { Err("a '(' is never closed".into()) }
    }

    /// Copies a repetition, if one is next, and gives the number of copies that it takes to build.
    fn repetition(&mut self) -> Option<usize> {
        let (length, count) = if self.rest.starts_with(['*', '+', '?']) { (1, 1) } else { counted(self.rest)? };
        let (operator, rest) = self.rest.split_at(length);
        // After another repetition, a bare `?` would make that one lazy.
        self.out.push_str(if operator == "?" { "{0,1}" } else { operator });
        self.rest = rest;
        if self.eat("?") != self.is_lazy {
            self.out.push('?');
        }
        Some(count)
    }

    /// Reads what adds no item, if that is next: an empty quotation, or flags such as `(?i)`.
    fn nothing(&mut self) -> Result<bool, String> {
        if self.eat(r"\Q\E") || (self.rest == r"\Q" && self.eat(r"\Q")) {
            return Ok(true);
        }
        let after_flags = self.rest.strip_prefix("(?").map(|rest| rest.trim_start_matches(['i', 'm', 's', 'U', '-']));
        if after_flags.is_some_and(|rest| rest.starts_with(')')) && self.eat("(?") {
            return self.read_flags().map(|()| true);
        }
        Ok(false)
    }

    /// Reads what follows the `(` of a group. No group captures.
    fn opening(&mut self) -> Result<(), String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|look| self.rest.starts_with(look)) {
            return Err("looking ahead or behind is not supported".into());
        }
        self.out.push_str("(?:");
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            self.rest = named.ok_or("a group's name must be letters, digits or '_'")?.1;
        } else if self.eat("?") {
            self.read_flags()?;
        }
        Ok(())
    }

    /// Reads up to and including the `:` or `)` that ends them.
    fn read_flags(&mut self) -> Result<(), String> {
        const FORM: &str = "'(?' must be followed by flags from 'imsU', then ':' or ')'";
        let (flags, rest) = self.rest.split_once([':', ')']).ok_or(FORM)?;
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|flag| "imsU".contains(flag)) {
            return Err(FORM.into());
        }
        self.rest = rest;
        self.is_lazy = (self.is_lazy || on.contains('U')) && !off.contains('U');
        // One at a time, since Rust refuses a flag that is named twice.
        for (sign, flags) in [("", on), ("-", off)] {
            self.flags.extend(flags.chars().filter(|flag| *flag != 'U').map(|flag| format!("(?{sign}{flag})")));
        }
        Ok(())
    }

    /// Translates one thing that can be repeated, and gives its size.
    fn item(&mut self) -> Result<usize, String> {
        let fixed = [("^", "^"), ("$", "$"), (".", "."), (r"\A", r"\A"), (r"\z", r"\z")];
        let boundaries = [(r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
        if let Some((_, rust)) = fixed.into_iter().chain(boundaries).find(|(go, _)| self.eat(go)) {
            self.out.push_str(rust);
            return Ok(CLASS_SIZE);
        }
        if self.eat("[") {
            return self.class();
        }
        if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|plain| self.write(Atom::Code(plain.into())));
            return Ok(quoted.len());
        }
        let atom = self.atom()?;
        let size = atom.size();
        self.write(atom);
        Ok(size)
    }

    fn class(&mut self) -> Result<usize, String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut size = CLASS_SIZE;
        // The first member is read before any `]` is looked for, so `[]a]` has two.
        loop {
            let member = self.member()?;
            // However many Unicode classes are joined, the result is about as large as one.
            size = (size + member.size().min(CLASS_SIZE)).max(member.size());
            self.write(member);
            if self.eat("]") {
                self.out.push(']');
                return Ok(size);
            }
        }
    }

    fn member(&mut self) -> Result<Atom, String> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            if !POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                return Err(format!("there is no class [:{name}:]"));
            }
            self.rest = rest;
            return Ok(Atom::Class(format!("[:{name}:]"), CLASS_SIZE));
        }
        match self.atom()? {
            Atom::Code(low) if !self.rest.starts_with("-]") && self.eat("-") => match self.atom()? {
                Atom::Code(high) if low <= high => Ok(Atom::Class(range(low, high), CLASS_SIZE)),
                _ => Err("a range must run from a character to a later one".into()),
            },
            single => Ok(single),
        }
    }

    fn atom(&mut self) -> Result<Atom, String> {
        let class = |class: &str| Ok(Atom::Class(class.into(), CLASS_SIZE));
        if !self.eat(r"\") {
            return Ok(Atom::Code(self.next().ok_or("a '[' is never closed")?.into()));
        }
        let escaped = self.next().ok_or("the pattern ends in a backslash")?;
        let code = match escaped {
            'd' => return class("[0-9]"),
            'D' => return class("[^0-9]"),
            'w' => return class("[0-9A-Za-z_]"),
            'W' => return class("[^0-9A-Za-z_]"),
            's' => return class(r"[\t\n\f\r ]"),
            'S' => return class(r"[^\t\n\f\r ]"),
            'p' | 'P' => return self.unicode_class(escaped == 'P'),
            'a' => Some(0x07),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'x' => self.hexadecimal(),
            '0'..='7' => self.octal(escaped),
            _ => (escaped.is_ascii() && !escaped.is_ascii_alphanumeric()).then_some(escaped.into()),
        };
        code.map(Atom::Code).ok_or_else(|| format!(r"the escape \{escaped} is malformed or not supported"))
    }

    fn unicode_class(&mut self, negated: bool) -> Result<Atom, String> {
        const FORM: &str = r"\p must be followed by a letter, or by a name in braces";
        let name = self.argument(1).ok_or(FORM)?;
        let (name, negated) = name.strip_prefix('^').map_or((name.as_str(), negated), |name| (name, !negated));
        let name = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
        if !name.chars().all(|letter| letter.is_ascii_alphabetic()) {
            return Err(FORM.into());
        }
        // No text holds a surrogate, and Rust has no name for them.
        if name == "cs" || name == "surrogate" {
            return Ok(Atom::Class(if negated { format!("[^{NOTHING}]") } else { NOTHING.into() }, CLASS_SIZE));
        }
        self.unicode_classes += 1;
        Ok(Atom::Class(format!(r"\{}{{{name}}}", if negated { 'P' } else { 'p' }), UNICODE_CLASS_SIZE))
    }

    fn hexadecimal(&mut self) -> Option<u32> {
        let digits = self.argument(2).filter(|digits| !digits.starts_with('+'))?;
        u32::from_str_radix(&digits, 16).ok().filter(|code| *code <= char::MAX.into())
    }

    /// `\1` alone would be a back reference.
    fn octal(&mut self, first: char) -> Option<u32> {
        let length = self.rest.bytes().take(2).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        u32::from_str_radix(&format!("{first}{digits}"), 8).ok().filter(|_| first == '0' || length > 0)
    }

    /// What stands in braces or, without them, the next `length` bytes.
    fn argument(&mut self, length: usize) -> Option<String> {
        let (argument, rest) =
            if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(length) }?;
        self.rest = rest;
        Some(argument.into())
    }

    fn write(&mut self, atom: Atom) {
        self.out.push_str(&match atom {
            Atom::Code(code) if char::from_u32(code).is_some() => format!(r"\x{{{code:x}}}"),
            Atom::Code(surrogate) => range(surrogate, surrogate),
            Atom::Class(class, _) => class,
        });
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }
}

impl Atom {
    fn size(&self) -> usize {
        match self {
            Self::Code(code) => char::from_u32(*code).map_or(1, char::len_utf8),
            Self::Class(_, size) => *size,
        }
    }
}

/// The length and the greater count of a `{2}`, `{2,}` or `{2,5}` at the start of `text`. Any other `{` is itself.
fn counted(text: &str) -> Option<(usize, usize)> {
    let inside = text.strip_prefix('{')?;
    let (counts, rest) = inside.split_at(inside.find(|next: char| !next.is_ascii_digit() && next != ',')?);
    let number = |digits: &str| {
        let plain = digits == "0" || digits.starts_with(|first| matches!(first, '1'..='9')) && !digits.contains(',');
        plain.then(|| digits.parse().unwrap_or(usize::MAX))
    };
    let (min, max) = counts.split_once(',').unwrap_or((counts, ""));
    let count = number(min)?.max(if max.is_empty() { 0 } else { number(max)? });
    rest.starts_with('}').then_some((counts.len() + 2, count))
}

/// A class of the characters from `low` to `high`. No text holds a surrogate, so those are left out.
fn range(low: u32, high: u32) -> String {
    let low = char::from_u32(low).map_or(0xe000, u32::from);
    let high = char::from_u32(high).map_or(0xd7ff, u32::from);
    if low <= high { format!(r"[\x{{{low:x}}}-\x{{{high:x}}}]") } else { NOTHING.into() }
}
