use talos_cloud_sdk::{NodeStatus, Status};

use super::{Paint, table};

pub fn status(title: &str, status: &Status, paint: Paint) -> String {
    let verdict = if status.healthy { paint.green("healthy") } else { paint.red("unhealthy") };
    let heading =
        ["NODE", "ROLE", "TALOS", "KUBERNETES", "PRIVATE", "PUBLIC", "STATE"].map(|word| paint.dim(word)).to_vec();
    let nodes: Vec<_> = std::iter::once(heading).chain(status.nodes.iter().map(|node| row(node, paint))).collect();

    let fact = |name: &str, value: String| vec![paint.dim(name), value];
    let mut facts = vec![
        fact("Endpoint", or_dash(status.endpoint.as_ref())),
        fact("etcd", or_dash(Some(status.etcd_members.join(", ")).filter(|members| !members.is_empty()))),
        fact(
            "Argo CD",
            if status.argocd.unmanaged {
                "not managed"
            } else if status.argocd.ready {
                "ready"
            } else {
                "not ready"
            }
            .to_owned(),
        ),
    ];
    facts.extend(status.argocd.root_application.as_ref().map(|root| fact("Root Application", root.to_string())));
    let first_to_expire = status.certificates.iter().min_by_key(|certificate| certificate.expires);
    facts.extend(
        first_to_expire
            .map(|first| fact("Certificates", format!("every authority is valid until {}", first.expires.date()))),
    );
    facts.extend(status.problems.iter().map(|problem| vec![paint.red("Problem"), problem.clone()]));

    format!("{} is {verdict}.\n\n{}\n\n{}", paint.bold(title), table("", &nodes), table("", &facts))
}

fn row(node: &NodeStatus, paint: Paint) -> Vec<String> {
    vec![
        node.name.to_string(),
        node.role.to_string(),
        or_dash(node.talos_version.as_ref()),
        or_dash(node.kubernetes_version.as_ref()),
        or_dash(node.private_address),
        or_dash(node.public_addresses.first()),
        node.problem.as_ref().map_or_else(|| paint.green("ready"), |problem| paint.red(problem)),
    ]
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
