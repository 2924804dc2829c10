//! `runtime-demo tour`, which is also what no command means.

use std::io::{self, Write};

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::Failure;
use crate::tools::tour::sampler::Renewal;
use crate::tools::tour::{ENDING, SCENES, Scene, sampler};

#[derive(Args)]
pub struct Arguments {
    /// Play only this scene
    #[arg(value_parser = PossibleValuesParser::new(SCENES.iter().map(|scene| scene.name)))]
    scene: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct Options {
    /// Print the tour's measurements as JSON
    #[arg(long)]
    json: bool,
}

impl From<Options> for Arguments {
    fn from(options: Options) -> Self {
        Self { scene: None, options }
    }
}

pub fn main(Arguments { scene, options: Options { json } }: Arguments) -> Result<i32, Failure> {
    let is_chosen = |it: &&Scene| scene.as_ref().is_none_or(|name| name == it.name);
    let mut scenes = Vec::new();
    for scene in SCENES.iter().filter(is_chosen) {
        let failed = |error| Failure::Other(format!("the {} scene failed: {error}", scene.name));
        let played = scene.play().map_err(failed)?;
        if json {
            scenes.push(played);
        } else if writeln!(io::stdout(), "{played}").is_err() {
            break;
        }
    }
    if json {
        let _ = writeln!(io::stdout(), "{:#}", serde_json::json!({ "scenes": scenes }));
    } else {
        let _ = write!(io::stdout(), "{ENDING}");
    }
    Ok(0)
}

#[derive(Args)]
pub struct SamplerChild {
    #[arg(long)]
    while_frozen: bool,
}

/// The process that the sampler's scene starts.
pub fn sampler_child(SamplerChild { while_frozen }: SamplerChild) -> Result<i32, Failure> {
    let renewal = if while_frozen { Renewal::WhileFrozen } else { Renewal::BeforeFreeze };
    sampler::child(renewal).map(|()| 0).map_err(|error| Failure::Other(error.to_string()))
}
