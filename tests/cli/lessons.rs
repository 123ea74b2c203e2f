//! `lesson`, which needs no running cluster.

use serde_json::Value;

use crate::machine::Machine;

#[tokio::test]
async fn in_each_lesson_the_live_cluster_is_right_and_the_faulty_part_goes_wrong_only_after_its_first_act() {
    let machine = Machine::new();
    let lessons: Vec<Value> = serde_json::from_str(&machine.run("lesson -o json").await.stdout).unwrap();
    let wrong_answers = [
        "leads to web-1",
        "refuses",
        "nothing",
        "ADDED mongo, DELETED mongo, ADDED mongo, DELETED bystander",
        "web-old on node-a",
    ];
    assert_eq!(lessons.len(), wrong_answers.len());

    for (lesson, wrong_answer) in lessons.iter().zip(wrong_answers) {
        let name = lesson["name"].as_str().unwrap();
        let ended = machine.run(&format!("lesson {name} -o json")).await;
        assert!(ended.status.success(), "{ended:?}");
        let played: Value = ended.stdout.parse().unwrap();
        let scenes = played["scenes"].as_array().unwrap();
        let observations = Vec::from_iter(scenes.iter().flat_map(|scene| scene["observations"].as_array().unwrap()));

        assert!(observations.iter().all(|it| it["real"]["isRight"] == true), "{played:#}");
        assert_eq!(observations[0]["faulty"]["answer"], observations[0]["real"]["answer"]);
        let last = &observations.last().unwrap()["faulty"];
        assert_eq!((&last["isRight"], &last["answer"]), (&false.into(), &wrong_answer.into()), "{name}");
        // The simulation's checker for that guarantee is the one that catches the same part.
        let row =
            include_str!("../../docs/guarantees.md").lines().find(|line| line.starts_with(&format!("| `{name}` |")));
        assert!(row.unwrap().ends_with(&format!("| {} |", lesson["guarantee"].as_str().unwrap())));
    }
    assert!(machine.list("tmp").is_empty() && machine.list("home").is_empty());
}

#[tokio::test]
async fn a_lesson_labels_the_faulty_part_and_an_unknown_one_names_the_others() {
    let machine = Machine::new();

    let text = machine.run("lesson port-change").await.stdout;
    let unknown = machine.run("lesson nope").await;

    assert!(text.contains("$ kubectl apply -f 2-change-port.yaml") && text.contains("✗ faulty part"), "{text}");
    assert!(!text.contains("✗ kicksled"), "{text}");
    assert!(unknown.status.code() == Some(2) && unknown.stderr.contains("port-change, port-rename"), "{unknown:?}");
}
