//! Profiles, keys and tokens as people have them. OpenSSL writes the keys.

use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use talos_cloud_core::ErrorClass;

use crate::lab::{Lab, assert_says};

impl Lab {
    /// Leaves only HOME and the endpoint in the variables, and returns the lines of a profile less `key_file`.
    fn move_to_config_file(&mut self) -> String {
        std::fs::copy(&self.variables["OCI_CLI_KEY_FILE"], self.folder.path().join("plain.pem")).unwrap();
        let line = |key: &str| format!("{key}={}\n", self.variables[&*format!("OCI_CLI_{}", key.to_uppercase())]);
        let lines = ["tenancy", "user", "fingerprint", "region"].map(line).concat();
        self.variables.retain(|name, _| !name.starts_with("OCI_CLI"));
        self.variables.insert("HOME", self.folder.path().display().to_string());
        std::fs::create_dir(self.folder.path().join(".oci")).unwrap();
        lines
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn openssl(&self, arguments: &str) -> String {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[tokio::test]
async fn every_form_of_key_is_read() {
    let mut lab = Lab::start().await;
    let profile = lab.move_to_config_file();
    for form in [
        "pkcs8 -topk8 -nocrypt",
        "pkcs8 -topk8 -v2 aes-256-cbc",
        "pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1",
        "rsa -traditional",
        "rsa -traditional -aes128",
        "rsa -traditional -aes256",
        "rsa -traditional -des3",
    ] {
        let key = lab.openssl(&format!("{form} -in plain.pem -passout pass:a#b=c"));
        lab.write("key.pem", &format!("\u{feff}{key}OCI_API_KEY").replace('\n', "\r\n"));
        lab.write(".oci/config", &format!("[DEFAULT]\n{profile}key_file=~/key.pem\npass_phrase=a#b=c"));
        lab.observe("").await.unwrap_or_else(|error| panic!("{form}: {error}"));
        if key.contains("ENCRYPTED") {
            lab.write(".oci/config", &format!("[DEFAULT]\n{profile}key_file=~/key.pem\npass_phrase=wrong"));
            assert_says(&lab.refusal("").await, &["does not open the key"]);
        }
    }
}

#[tokio::test]
async fn a_profile_inherits_and_variables_and_the_file_override_it() {
    let mut lab = Lab::start().await;
    let profile = lab.move_to_config_file();
    let config = format!("; mine\n[DEFAULT]\n{profile}\n[WORK]\nKey_File : \"~/plain.pem\" # TODO\nregion = zrh\n");
    lab.write(".oci/config", &config.replace('\n', "\r\n"));
    let scope = async |lab: &Lab, keys| lab.observe(keys).await.unwrap().provider.scope().unwrap();
    assert!(scope(&lab, "oci: {profile: WORK}").await.ends_with("eu-zurich-1"));
    lab.variables.extend([("OCI_CLI_PROFILE", "WORK".to_owned()), ("OCI_CLI_REGION", "us-ashburn-1".to_owned())]);
    assert!(scope(&lab, "").await.ends_with("us-ashburn-1"));
    assert!(scope(&lab, "oci: {region: fra}").await.ends_with("eu-frankfurt-1"));
    assert_says(&lab.refusal("oci: {profile: work}").await, &["no profile `work`", "did you mean `WORK`"]);
}

#[tokio::test]
async fn bad_credentials_are_named_before_any_request() {
    let mut lab = Lab::start().await;
    let profile = lab.move_to_config_file();
    assert_says(&lab.refusal("").await, &["~/.oci/config, which does not exist", "oci setup config"]);
    lab.write("public.pem", &lab.openssl("rsa -in plain.pem -pubout"));
    lab.write("locked.pem", &lab.openssl("pkcs8 -topk8 -in plain.pem -passout pass:hunter2"));
    lab.write("other.pem", &lab.openssl("genpkey -algorithm RSA"));
    lab.write("curve.pem", &lab.openssl("genpkey -algorithm ed25519"));
    lab.write("cut.pem", &lab.openssl("rsa -in plain.pem")[..400]);
    lab.write("token", &format!("e30.{}.c", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1000}"#)));
    for (line, words) in [
        ("key_file=~/missing.pem", "cannot read"),
        ("key_file=~/public.pem", "the public key"),
        ("key_file=~/locked.pem", "no pass phrase"),
        ("key_file=~/other.pem", "belong to different API keys"),
        ("key_file=~/curve.pem", "not an RSA key"),
        ("key_file=~/cut.pem", "cut short"),
        ("fingerprint=12:34", "16 pairs"),
        ("user=hunter2", "not an OCID"),
        ("tenancy=ocid1.compartment.oc1..a", "one of `tenancy`"),
        ("region=frankfurt", "not an OCI region"),
        ("security_token_file=~/token", "session has expired"),
        ("hunter2", "KEY=VALUE"),
    ] {
        lab.write(".oci/config", &format!("[DEFAULT]\n{profile}key_file=~/plain.pem\n{line}"));
        let error = lab.refusal("").await;
        assert_says(&error, &[".oci/config:", words]);
        assert!(error.class() == ErrorClass::Input && !format!("{error:?}").contains("hunter2"), "{error:?}");
    }
    assert!(lab.cloud.take_exchanges().is_empty());
}

#[tokio::test]
async fn a_session_token_is_read_again_when_it_is_renewed() {
    let mut lab = Lab::start().await;
    lab.variables.retain(|name, _| !name.starts_with("OCI_CLI"));
    lab.variables.insert("OCI_CLI_CONFIG_FILE", lab.cloud.config_file().unwrap().display().to_string());
    let run = lab.observe("oci: {profile: SESSION}").await.unwrap();
    lab.cloud.renew_session().unwrap();
    assert!(run.provider.kinds()[0].list_erased().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_profile_with_an_api_key_does_not_inherit_the_default_session() {
    let mut lab = Lab::start().await;
    let profile = lab.move_to_config_file();
    lab.write(".oci/config", &format!("[DEFAULT]\nsecurity_token_file=~/gone\n[KEY]\n{profile}key_file=~/plain.pem"));
    lab.observe("oci: {profile: KEY}").await.unwrap();
}

#[tokio::test]
async fn a_wrong_clock_is_told_from_a_wrong_key() {
    let mut lab = Lab::start().await;
    lab.cloud.set_clock_offset(630);
    assert_says(&lab.refusal("").await, &["clock is 10 minutes off"]);
    lab.cloud.set_clock_offset(0);
    lab.variables.insert("OCI_CLI_USER", "ocid1.user.oc1..other".to_owned());
    assert_says(&lab.refusal("").await, &["has an API key with the fingerprint"]);
}
