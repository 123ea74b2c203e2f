use kicksled_model::names;

#[track_caller]
fn check(form: fn(&str) -> Result<(), &'static str>, longest: usize, good: &[&str], bad: &[&str]) {
    let (longest, too_long) = ("a".repeat(longest), "a".repeat(longest + 1));
    for name in good.iter().chain([&longest.as_str()]) {
        assert_eq!(form(name), Ok(()), "{name:?}");
    }
    for name in bad.iter().chain([&"é", &"a b", &"a\n"]) {
        assert!(form(name).is_err(), "{name:?}");
    }
    let limit = format!("must be no more than {} characters", longest.len());
    assert!(form(&too_long).is_err_and(|why| why.ends_with(&limit)));
}

#[test]
fn a_dns_label_is_one_lowercase_part_of_a_host_name() {
    check(names::dns_label, 63, &["a", "1", "a--1"], &["", "-a", "a-", "A", "a.b", "a_b"]);
}

#[test]
fn a_dns_1035_label_starts_with_a_letter() {
    check(names::dns_1035_label, 63, &["a", "a-1"], &["", "1a", "a-"]);
}

#[test]
fn a_subdomain_has_no_empty_part() {
    check(names::dns_subdomain, 253, &["a.b-c.1"], &["", ".a", "a.", "a..b", "a-.b", "a.B"]);
}

#[test]
fn a_qualified_name_has_at_most_one_prefix() {
    check(names::qualified_name, 63, &["A_b.c", "example.com/App"], &["", "/a", "a/", "a/b/c", "A/b", "_a"]);
}

#[test]
fn a_label_value_may_be_empty() {
    check(names::label_value, 63, &["", "V1.2_3"], &["a/b", "-1", "a."]);
}

#[test]
fn a_port_name_cannot_be_taken_for_a_number() {
    check(names::port_name, 15, &["http", "8-a"], &["", "80", "8-0", "a--b", "-a", "HTTP"]);
}

#[test]
fn a_config_key_is_a_safe_file_name() {
    check(names::config_key, 253, &[".env", "a..b", "-A_"], &["", ".", "..", "..data", "a/b"]);
}

#[test]
fn a_path_segment_is_anything_that_stays_between_its_slashes() {
    assert!(["system:node", "...", "é"].iter().all(|name| names::path_segment(name).is_ok()));
    assert!([".", "..", "a/b", "a%2F"].iter().all(|name| names::path_segment(name).is_err()));
}
