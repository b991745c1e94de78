use talos_cloud_sdk::Result;

use super::Context;
use crate::Exit;
use crate::args::{Force, Until};
use crate::show;

#[derive(clap::Args)]
pub struct RolloutOptions {
    /// Do not ask about the plan. A wave that waits for approval still does
    #[arg(short, long)]
    yes: bool,
    /// Only this wave, by its name or number; may be repeated
    #[arg(long, value_name = "WAVE", value_delimiter = ',')]
    wave: Vec<String>,
    /// Let this wave start without waiting for approval; may be repeated
    #[arg(long, value_name = "WAVE", value_delimiter = ',')]
    approve: Vec<String>,
    /// Stop each cluster after this stage. With any but argocd, no gate is run
    #[arg(long, default_value = "argocd", value_name = "STAGE")]
    until: Until,
    /// Go ahead although --wave, --cluster or --until leaves an earlier wave's gate open
    #[arg(long)]
    skip_earlier_gates: bool,
    #[command(flatten)]
    force: Force,
}

impl RolloutOptions {
    /// The command that would resume the run. An approval is not part of it.
    fn again(&self) -> String {
        let mut words = vec!["rollout".to_owned()];
        words.extend(self.wave.iter().map(|wave| format!("--wave {wave}")));
        words.extend(self.until.flag());
        words.extend(self.skip_earlier_gates.then(|| "--skip-earlier-gates".to_owned()));
        words.join(" ")
    }
}

impl Context<'_> {
    pub(super) async fn rollout(&self, given: &RolloutOptions) -> Result<Exit> {
        let mut options = talos_cloud_sdk::RolloutOptions::default();
        (options.waves, options.clusters) = (given.wave.clone(), self.options.cluster.clone());
        (options.until, options.approved) = (given.until.into(), given.approve.clone());
        options.skip_earlier_gates = given.skip_earlier_gates;

        let definition = self.valid_fleet_definition()?;
        let title = self.fleet_title(definition.name());
        let (can_ask, board) = (self.terminal.can_ask(), self.terminal.board());
        let fleet = self.fleet(definition, given.force).await?.with_listener(board.listener());
        let fleet = fleet.with_approver(move |wave| async move { can_ask && show::ask_about(&wave).await });
        self.prepare_sandbox(options.until).await?;
        let rollout = self.terminal.while_busy("Planning", fleet.rollout(&options)).await?;

        let plan = rollout.plan();
        let text = || show::fleet_plan(&title, plan, self.terminal.stderr_paint());
        self.terminal.announce("plan", &show::fleet_plan_json(plan), text);
        self.warn_of(plan);
        plan.check_applicable()?;
        if plan.changes().next().is_some() && !given.yes {
            self.terminal.confirm("Roll this out?").await?;
        }

        board.expect(plan);
        self.terminal.begin_changes(self.options.command_line(&given.again()));
        match rollout.apply().await {
            Ok(summary) => {
                let text = |took| show::rolled_out(&title, &summary, took, self.terminal.stdout_paint());
                self.terminal.result(&summary, text);
                Ok(Exit::Done)
            }
            Err(halt) => {
                self.terminal.halted(&halt);
                Ok(Exit::Failed)
            }
        }
    }
}
