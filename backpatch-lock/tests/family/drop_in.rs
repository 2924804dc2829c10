//! One program, which runs the same with either crate's import.

macro_rules! program {
    ($locks:ident) => {
        use std::sync::Arc;
        use $locks::{
            MappedMutexGuard, MappedReentrantMutexGuard, MappedRwLockReadGuard,
            MappedRwLockWriteGuard, Mutex, MutexGuard, ReentrantMutex, ReentrantMutexGuard, RwLock,
            RwLockReadGuard, RwLockUpgradableReadGuard, RwLockWriteGuard,
        };

        #[test]
        fn guards_can_be_mapped_bumped_and_unlocked_fairly() {
            static PAIR: Mutex<(u8, u8)> = Mutex::new((1, 2));
            static SHARED: RwLock<(u8, u8)> = RwLock::new((3, 4));
            static NESTED: ReentrantMutex<(u8, u8)> = ReentrantMutex::new((5, 6));

            let mut guard = Mutex::try_lock(&PAIR).unwrap();
            MutexGuard::bump(&mut guard);
            let second: MappedMutexGuard<'_, u8> = MutexGuard::map(guard, |it| &mut it.1);
            let mut part: MappedRwLockWriteGuard<'_, u8> =
                RwLockWriteGuard::map(RwLock::write(&SHARED), |it| &mut it.1);
            *part += *second;
            MappedMutexGuard::unlock_fair(second);
            MappedRwLockWriteGuard::unlock_fair(part);
            RwLockUpgradableReadGuard::unlock_fair(SHARED.upgradable_read());
            let sum: MappedRwLockReadGuard<'_, u8> =
                RwLockReadGuard::map(SHARED.read(), |it| &it.1);
            let again: MappedReentrantMutexGuard<'_, u8> =
                ReentrantMutexGuard::map(NESTED.lock(), |it| &it.1);
            assert_eq!((*sum, *again, NESTED.lock().0), (6, 6, 5));
            assert!(!PAIR.is_locked() && !SHARED.is_locked_exclusive());
        }

        #[test]
        fn a_lock_can_be_unsized_owned_by_its_guard_and_serialized() {
            let lock: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
            lock.lock_arc()[0] = 7;
            let text = serde_json::to_string(&*lock).unwrap();
            let copy: Arc<RwLock<Vec<u8>>> = Arc::new(serde_json::from_str(&text).unwrap());
            assert_eq!(*copy.read_arc(), [7, 2]);
        }
    };
}

mod ours {
    program!(backpatch_lock);
}

mod theirs {
    program!(parking_lot);
}
