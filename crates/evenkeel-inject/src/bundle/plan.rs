//! The steps of an injection into a bundle, in order.

use std::sync::Arc;

use evenkeel_objects::olm::{self, Csv};
use evenkeel_objects::{Inventory, Object, Source};

use super::revision::Revision;
use super::{fold, guard, leftovers, sidecars};
use crate::draft::{Injection, Refusal, Refusals, refusal};
use crate::mode::Mode;
use crate::options::Options;
use crate::overwrites;
use crate::plan::plan;

/// Plans the injection into `objects`, which are one ClusterServiceVersion and the rest of its bundle.
pub fn plan_bundle(mut options: Options, objects: &[Arc<Object>]) -> Result<Injection, Refusals> {
    let mut csvs = objects.iter().enumerate().filter(|(_, it)| olm::is_a_csv(it));
    let Some((place, csv)) = csvs.next() else {
        let cause = "the input holds no ClusterServiceVersion: give the folder of one bundle";
        return Err(Refusal::of_input(cause.into()).into());
    };
    if let Some((_, second)) = csvs.next() {
        let cause = "it is the input's second CSV: give the folder of one bundle";
        return Err(refusal(second, "", cause).into());
    }
    check_flags(&options)?;
    if objects.len() == 1 {
        // It would need a file of its own.
        options.tuning.budget.get_or_insert(false);
    }
    let options = &options;
    let namespace = olm::namespace_for(csv, options.namespace.as_deref());
    let csv = Csv::read(csv).map_err(Refusal::from)?;
    Refusals::unless_empty(csv.objections().into_iter().map(|objection| {
        refusal(
            csv.object,
            &objection.pointer,
            format!("{}: {}", objection.cause, objection.way_out),
        )
    }))?;
    // What is stale is planned afresh. A blank keeps the places of the others.
    let copy = |object: &Arc<Object>| {
        if leftovers::is_stale_access(object, &csv) {
            Object::default()
        } else {
            Object::clone(object)
        }
    };
    let installed = olm::installed(objects.iter().map(copy).collect(), Some(namespace))
        .map_err(Refusal::from)?;
    let installed = Vec::from_iter(installed.into_iter().map(Arc::new));
    let inventory = Inventory::new(installed.clone(), Source::Files).map_err(Refusal::from)?;
    let Injection { edits, notes, warnings, .. } = plan(options, &installed, &inventory)?;

    let mut revision = Revision::new(objects, place, namespace, notes, warnings);
    fold::changes(&csv, &installed, edits.changed, &mut revision);
    fold::additions(&csv, edits.before.into_values().flatten().collect(), &mut revision)?;
    let guarded = sidecars::provide_for(&csv, &inventory, &mut revision);
    guard::add(&csv, &guarded, &inventory, &mut revision);
    let injection = revision.finish();
    overwrites::refuse(objects, &injection.edits)?;
    Ok(injection)
}

fn check_flags(options: &Options) -> Result<(), Refusal> {
    let cause = if options.mode == Mode::Own || options.plain_http || options.keep_issuer {
        "OLM issues the certificate and writes the bundles: leave out --mode own, --plain-http and \
         --keep-issuer"
    } else if options.tuning.steer {
        "--steer needs an admission policy, which OLM cannot install: leave it out"
    } else {
        return Ok(());
    };
    Err(Refusal::of_input(cause.into()))
}
