//! Which static fields go with a frame or an object. A constant is folded, and has no field.

use rustc_hash::FxHashSet;

use super::value::Member;
use crate::bytecode::{ClassId, Origin};
use crate::runtime::heap::{Object, View};
use crate::runtime::{Class, Vm};

/// Those that the code of `class` can name without a qualifier.
pub fn in_scope(view: View, class: ClassId) -> Vec<Member> {
    let classes = &view.vm().classes;
    let outer = |&inner: &ClassId| {
        let (name, _) = classes[inner].declared.name.rsplit_once('.')?;
        let is_outer = |it: &&Class| {
            it.declared.name == name && it.declared.source == classes[inner].declared.source
        };
        classes.iter().find(is_outer).map(|it| it.id)
    };
    let nest = std::iter::successors(Some(class), outer);
    list(view, nest.flat_map(|class| lineage(view.vm(), class)), FxHashSet::default())
}

/// Those that an object's class declares or inherits.
pub fn of_object<'gc>(view: View<'gc>, object: Object<'gc>) -> Vec<Member<'gc>> {
    let taken = object.fields().map(|(_, name, _)| name).collect();
    list(view, lineage(view.vm(), object.class().id), taken)
}

/// A class, its superclasses and its interfaces, but for the library's.
fn lineage(vm: &Vm, class: ClassId) -> impl Iterator<Item = ClassId> {
    let superclasses = std::iter::successors(Some(class), |&it| vm.classes[it].declared.superclass);
    let all = superclasses.chain(vm.classes[class].declared.interfaces.iter().copied());
    all.filter(|&it| vm.classes[it].origin != Origin::Library)
}

/// A field whose name is `taken`, or is that of an earlier one, has its class's before it.
fn list<'gc>(
    view: View<'gc>,
    owners: impl Iterator<Item = ClassId>,
    mut taken: FxHashSet<&'gc str>,
) -> Vec<Member<'gc>> {
    let (mut members, mut listed) = (Vec::new(), FxHashSet::default());
    for owner in owners.filter(|&owner| listed.insert(owner)) {
        for (field, place) in view.statics().filter(|(field, _)| field.class == owner) {
            let name = match taken.insert(&field.name) {
                true => field.name.clone(),
                false => format!("{}.{}", view.vm().classes[owner].declared.name, field.name),
            };
            members.push(Member { name, place, is_writable: true });
        }
    }
    members
}
