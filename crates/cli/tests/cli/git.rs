//! The repository's credentials, tried against a real Gitea.

use talos_cloud_sandbox::Gitea;

use crate::project::{Project, SMALL};

#[tokio::test]
async fn a_refusal_is_an_error_and_an_unreachable_server_is_a_warning() {
    let gitea = Gitea::start().await.unwrap();
    let Gitea { url, ssh_url, username, password, token, known_host, .. } = &gitea;
    let mut project = Project::empty();
    project.variables.insert("GIT_TOKEN".to_owned(), token.clone());
    project.write("password", format!("\u{feff}{password}\r\n"));
    project.write("key", gitea.ssh_private_key.trim_end().replace('\n', "\r\n"));
    let plan = |repository: String| {
        project.edit(&format!("{SMALL}argocd: {{repository: {{{repository}}}}}"));
        project.run("plan --sandbox --until infrastructure -v").hides(password).hides(token)
    };

    for good in [
        format!("url: '{url}', username: {username}, password: {{file: password}}"),
        format!("url: '{url}/', password: {{env: GIT_TOKEN}}"),
        format!("url: '{url}', password: {{command: [printenv, GIT_TOKEN]}}"),
        format!("url: '{ssh_url}', sshKey: {{file: key}}, knownHosts: '{}'", known_host.trim()),
    ] {
        plan(good).exits(0).hides("untried").hides("placeholder").hides("will not trust");
    }
    let host_key = known_host.split_whitespace().nth(2).unwrap();
    plan(format!("url: '{ssh_url}', sshKey: {{file: key}}")).exits(0).says("will not trust").says(host_key);

    let other = |url: &str| url.replace(".git", "-other.git");
    plan(format!("url: '{url}', username: {username}, password: wrong-one"))
        .exits(2)
        .says("refused the credentials")
        .hides("wrong-one");
    plan(format!("url: '{url}'")).exits(2).says("wants credentials");
    plan(format!("url: '{}', password: {{env: GIT_TOKEN}}", other(url))).exits(2).says("no such repository");
    plan(format!("url: '{}', sshKey: {{file: key}}", other(ssh_url))).exits(2).says("no access to the repository");
    plan(format!("url: '{ssh_url}', sshKey: {{file: password}}")).exits(2).says("is not a private key");
    plan(format!("url: '{url}', password: {{env: UNSET}}")).exits(0).says("a placeholder stands in");

    let unreachable = format!("url: '{url}', password: {{env: GIT_TOKEN}}");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    plan(unreachable.replace(url, &format!("http://{closed}/lab.git"))).exits(0).says("its credentials are untried");
    assert_eq!(project.writes(), 0);
}

#[test]
fn outside_the_sandbox_an_unset_secret_is_an_error() {
    let project = Project::with("argocd: {repository: {url: 'https://git.example.com/a.git', password: {env: UNSET}}}");
    project.run("validate").exits(0);
    project.run("up --yes").exits(2).says("password: the variable UNSET is missing or empty");
}
