use std::collections::BTreeSet;

use fastrand::Rng;
use kicksled_model::patch::{Patch, PatchError};
use kicksled_model::schema::Schema;
use serde_json::{Value, json};

fn apply(target: &Value, patch: Patch) -> Result<Value, PatchError> {
    let mut target = target.clone();
    patch.apply(&mut target, Schema::builtin("v1", "Pod").expect("Pods are built in")).map(|()| target)
}

fn strategic(target: &Value, patch: Value) -> Value {
    apply(target, Patch::Strategic(patch)).expect("the patch should apply")
}

fn refusal(target: &Value, patch: Patch) -> (u16, String) {
    let error = apply(target, patch).expect_err("the patch should be refused");
    let code = match (error.is_malformed(), error.is_too_large()) {
        (true, _) => 400,
        (_, true) => 413,
        _ => 422,
    };
    (code, error.to_string())
}

/// One container for each letter. A capital asks for its container to be deleted.
fn containers(names: &str) -> Value {
    let container = |name: char| match name.is_uppercase() {
        true => json!({"name": name.to_ascii_lowercase(), "$patch": "delete"}),
        false => json!({"name": name}),
    };
    names.chars().map(container).collect()
}

fn merged_names(before: &str, patch: &str, order: Option<&str>) -> String {
    let mut spec = json!({"containers": containers(patch)});
    if let Some(order) = order {
        spec["$setElementOrder/containers"] = containers(order);
    }
    let after = strategic(&json!({"spec": {"containers": containers(before)}}), json!({"spec": spec}));
    after["spec"]["containers"].as_array().into_iter().flatten().filter_map(|item| item["name"].as_str()).collect()
}

fn some_names(random: &mut Rng) -> String {
    let mut names: Vec<char> = ('a'..='g').filter(|_| random.bool()).collect();
    random.shuffle(&mut names);
    names.into_iter().collect()
}

fn some_object(random: &mut Rng, depth: u8) -> Value {
    let names = some_names(random);
    let field = |name: char| match random.u8(..=depth.min(1) * 3) {
        0 => (name, json!(random.u8(..3))),
        1 => (name, json!([random.bool()])),
        _ => (name, some_object(random, depth - 1)),
    };
    names.chars().map(field).collect()
}

#[test]
fn json_operations_run_in_order() {
    let patch = json!([
        {"op": "test", "path": "/a~1b", "value": 1},
        {"op": "add", "path": "/list/-", "value": 3},
        {"op": "copy", "from": "/list", "path": "/copy"},
        {"op": "move", "from": "/a~1b", "path": "/list/0"},
        {"op": "replace", "path": "/list/1", "value": 9},
        {"op": "remove", "path": "/copy/0"},
    ]);
    assert_eq!(apply(&json!({"a/b": 1, "list": [2]}), Patch::Json(patch)), Ok(json!({"list": [1, 9, 3], "copy": [3]})));
}

#[test]
fn a_json_patch_may_count_from_the_end_and_treat_a_missing_field_as_null() {
    let patch = json!([
        {"op": "test", "path": "/new", "value": null},
        {"op": "replace", "path": "/new", "value": 1},
        {"op": "remove", "path": "/list/-2"},
        {"op": "add", "path": "/list/-1", "value": 4},
    ]);
    assert_eq!(apply(&json!({"list": [1, 2, 3]}), Patch::Json(patch)), Ok(json!({"new": 1, "list": [1, 3, 4]})));
}

#[test]
fn an_operation_that_does_not_fit_is_named() {
    for (operation, cause) in [
        (json!({"op": "test", "path": "/a", "value": 2}), "test failed"),
        (json!({"op": "remove", "path": "/b"}), "\"/b\" does not exist"),
        (json!({"op": "add", "path": "/b/c", "value": 1}), "\"/b/c\" does not exist"),
        (json!({"op": "replace", "path": "/list/0", "value": 1}), "does not exist"),
        (json!({"op": "remove", "path": "/list/-1"}), "does not exist"),
        (json!({"op": "add", "path": "a", "value": 1}), "must start with '/'"),
        (json!({"op": "swap", "path": "/a"}), "\"op\" must be add"),
    ] {
        let (code, message) = refusal(&json!({"a": 1, "list": []}), Patch::Json(json!([operation])));
        assert!(code == 422 && message.starts_with("operation 1: ") && message.contains(cause), "{code} {message}");
    }
}

#[test]
fn a_body_of_the_wrong_shape_is_malformed() {
    for patch in [Patch::Json(json!({})), Patch::Json(json!([1])), Patch::Merge(json!([])), Patch::Strategic(json!(1))]
    {
        assert_eq!(refusal(&json!({}), patch).0, 400);
    }
}

#[test]
fn a_json_patch_is_bounded_in_length_growth_and_depth() {
    let target = json!({"a": {"text": "x".repeat(1000)}});
    let tests = |count| Patch::Json(vec![json!({"op": "test", "path": "/b", "value": null}); count].into());
    assert_eq!(apply(&target, tests(10_000)), Ok(target.clone()));
    assert_eq!(refusal(&target, tests(10_001)), (413, "a JSON patch is limited to 10000 operations".into()));

    let doubling = (0..40).map(|step| json!({"op": "copy", "from": "/a", "path": format!("/a/{step}")})).collect();
    assert!(refusal(&target, Patch::Json(doubling)).1.ends_with("limit of 3 MiB"));

    let wrap = [
        json!({"op": "add", "path": "/b", "value": {}}),
        json!({"op": "move", "from": "/a", "path": "/b/a"}),
        json!({"op": "move", "from": "/b", "path": "/a"}),
    ];
    let sinking = wrap.iter().cycle().take(600).cloned().collect();
    assert!(refusal(&target, Patch::Json(sinking)).1.ends_with("limit of 100 levels"));
}

#[test]
fn a_merge_patch_removes_nulls_and_replaces_lists() {
    let target = json!({"a": 1, "spec": {"b": 2, "containers": [{"name": "a"}]}});
    let patch = json!({"a": null, "spec": {"containers": [{"name": "b", "image": null}]}});
    assert_eq!(apply(&target, Patch::Merge(patch)), Ok(json!({"spec": {"b": 2, "containers": [{"name": "b"}]}})));
}

#[test]
fn without_keyed_lists_a_strategic_patch_is_a_merge_patch() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let (target, patch) = (some_object(&mut random, 3), some_object(&mut random, 3));
        assert_eq!(Ok(strategic(&target, patch.clone())), apply(&target, Patch::Merge(patch)));
    }
}

#[test]
fn a_strategic_patch_merges_items_by_key_and_replaces_other_lists() {
    let target =
        json!({"spec": {"containers": [{"name": "a", "image": "1", "args": ["x"], "tty": true}, {"name": "b"}]}});
    let patch = json!({"spec": {"containers": [{"name": "a", "args": ["y"], "tty": null}]}});
    let expected = json!({"spec": {"containers": [{"name": "a", "image": "1", "args": ["y"]}, {"name": "b"}]}});
    assert_eq!(strategic(&target, patch), expected);
}

#[test]
fn a_merged_list_has_the_order_that_kubernetes_gives_it() {
    for (patch, order, expected) in [
        ("d", None, "dabc"),
        ("ca", None, "bca"),
        ("bd", None, "abdc"),
        ("Bd", None, "dac"),
        ("", Some("cba"), "cba"),
        ("d", Some("ad"), "adbc"),
        ("dA", Some("d"), "bcd"),
    ] {
        assert_eq!(merged_names("abc", patch, order), expected, "{patch} in the order {order:?}");
    }
}

#[test]
fn merging_loses_no_item_and_keeps_both_orders() {
    let mut random = Rng::with_seed(2);
    for _ in 0..500 {
        let (before, patch) = (some_names(&mut random), some_names(&mut random));
        let after = merged_names(&before, &patch, None);
        let named = |name| patch.contains(name);
        assert_eq!(after.replace(|name| !named(name), ""), patch);
        assert_eq!(after.replace(named, ""), before.replace(named, ""));
    }
}

#[test]
fn the_patch_that_kubectl_computes_turns_any_list_into_any_other() {
    let mut random = Rng::with_seed(3);
    for _ in 0..500 {
        let (before, after) = (some_names(&mut random), some_names(&mut random));
        let kept: BTreeSet<char> = before.chars().filter(|&name| after.contains(name)).collect();
        let changes = |names: &str| names.replace(|name| kept.contains(&name), "");
        assert_eq!(merged_names(&before, &(changes(&after) + &changes(&before).to_uppercase()), Some(&after)), after);
    }
}

#[test]
fn a_patch_directive_replaces_or_empties() {
    let target = json!({"metadata": {"labels": {"a": "1"}, "annotations": {"a": "1"}}, "spec": {"containers": containers("ab")}});
    let patch = json!({
        "metadata": {"labels": {"$patch": "replace", "b": "2"}, "annotations": {"$patch": "delete"}},
        "spec": {"containers": [{"name": "c"}, {"$patch": "replace"}]},
    });
    let expected =
        json!({"metadata": {"labels": {"b": "2"}, "annotations": {}}, "spec": {"containers": containers("c")}});
    assert_eq!(strategic(&target, patch), expected);
}

#[test]
fn retain_keys_lets_a_volume_change_its_type() {
    let target = json!({"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}});
    let patch = json!({"spec": {"volumes": [{"name": "v", "secret": {}, "$retainKeys": ["name", "secret"]}]}});
    assert_eq!(strategic(&target, patch), json!({"spec": {"volumes": [{"name": "v", "secret": {}}]}}));
}

#[test]
fn finalizers_merge_as_a_set() {
    let patch = json!({"metadata": {"finalizers": ["b", "c"], "$deleteFromPrimitiveList/finalizers": ["a"]}});
    let after = strategic(&json!({"metadata": {"finalizers": ["a", "b", "z"]}}), patch);
    assert_eq!(after, json!({"metadata": {"finalizers": ["b", "c", "z"]}}));
}

#[test]
fn a_bad_directive_is_malformed_and_its_field_is_named() {
    for (spec, message) in [
        (json!({"$patch": "merge"}), "spec: $patch must be"),
        (json!({"$retainKeys": [], "a": 1}), "spec: $retainKeys must list \"a\""),
        (json!({"$deleteFromPrimitiveList": []}), "spec: $deleteFromPrimitiveList must be written as"),
        (json!({"containers": [{"image": "x"}]}), "spec: containers: each item must have a scalar \"name\""),
        (
            json!({"containers": containers("ab"), "$setElementOrder/containers": containers("ba")}),
            "spec: containers: $setElementOrder must list",
        ),
    ] {
        let (code, error) = refusal(&json!({"spec": {"containers": []}}), Patch::Strategic(json!({"spec": spec})));
        assert!(code == 400 && error.starts_with(message), "{code} {error}");
    }
}

#[test]
fn a_long_list_is_merged_once_but_not_over_and_over() {
    let env: Value = (0..20_000).map(|name| json!({"name": name.to_string()})).collect();
    let pod = |env: &Value, count| json!({"spec": {"containers": vec![json!({"name": "a", "env": env}); count]}});
    assert_eq!(strategic(&pod(&env, 1), pod(&env, 1)), pod(&env, 1));

    let heavy = json!([{"name": "x".repeat(1 << 20)}]);
    let (code, message) = refusal(&pod(&heavy, 1), Patch::Strategic(pod(&json!([]), 1000)));
    assert!(code == 413 && message.contains("limit of 64 MiB"), "{code} {message}");
}

#[test]
fn a_strategic_patch_replaces_an_object_whole_where_the_schema_says_so() {
    let patched = |api_version, kind| {
        let mut target = json!({"spec": {"selector": {"matchLabels": {"a": "1"}}}});
        let patch = Patch::Strategic(json!({"spec": {"selector": {"matchLabels": {"b": "2"}}}}));
        patch.apply(&mut target, Schema::builtin(api_version, kind).unwrap()).unwrap();
        target["spec"]["selector"]["matchLabels"].take()
    };
    assert_eq!(patched("policy/v1", "PodDisruptionBudget"), json!({"b": "2"}));
    assert_eq!(patched("apps/v1", "Deployment"), json!({"a": "1", "b": "2"}));
}
