use talos_cloud_core::ErrorClass;

use crate::lab::{Lab, ONE_NODE, assert_says};

#[tokio::test]
async fn a_missing_malformed_or_rejected_token_is_bad_input_and_is_never_quoted() {
    let mut lab = Lab::start().await;
    let unknown = "hunter2".repeat(9) + "x";
    for (variable, value, words) in [
        ("HCLOUD_TOKEN", " ", "nor HCLOUD_TOKEN_FILE is set"),
        ("HCLOUD_TOKEN", "Bearer hunter2", "the token alone"),
        ("HCLOUD_TOKEN", "\"hunter2\"", "the token alone"),
        ("HCLOUD_TOKEN", "hunter2\nmore", "the token alone"),
        ("HCLOUD_TOKEN", &unknown, "(unauthorized)"),
        ("HCLOUD_TOKEN_FILE", "hunter2", "takes a path"),
    ] {
        lab.variables.remove("HCLOUD_TOKEN");
        lab.variables.insert(variable, value.to_owned());
        let error = lab.refusal(ONE_NODE).await;
        assert_says(&error, &[words]);
        assert_eq!((error.class(), error.hint().is_some()), (ErrorClass::Input, true));
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_token_file_may_have_a_bom_and_a_line_end_and_the_endpoint_a_slash() {
    let mut lab = Lab::start().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}\r\n", lab.cloud.token())).unwrap();
    lab.variables.remove("HCLOUD_TOKEN");
    lab.variables.insert("HCLOUD_TOKEN_FILE", file.path().display().to_string());
    lab.variables.insert("HCLOUD_ENDPOINT", format!("{}/", lab.cloud.endpoint()));
    assert!(lab.plan(ONE_NODE).await.unwrap().lines().contains(&"Create server lab-cp-1".to_owned()));
}

#[tokio::test]
async fn a_read_only_token_can_plan_and_is_named_at_the_first_write() {
    let mut lab = Lab::start().await;
    lab.variables.insert("HCLOUD_TOKEN", lab.cloud.read_only_token().to_owned());
    let error = lab.plan(ONE_NODE).await.unwrap().apply().await.err().unwrap();
    assert_says(&error, &["token_readonly", "Read & Write"]);
    assert_eq!(error.class(), ErrorClass::Input);
}
