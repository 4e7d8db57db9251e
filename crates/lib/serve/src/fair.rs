//! A bounded queue in which addresses take turns, and so do the users at each address.

use std::collections::VecDeque;

pub(crate) struct FairQueue<A, U, T> {
    /// Beyond this many items, a user keeps only its first.
    pub(crate) capacity: usize,
    /// Beyond this many, not even that.
    limit: usize,
    len: usize,
    /// In the order of their turns. No line is empty.
    addresses: Turns<A, Turns<U, VecDeque<T>>>,
}

type Turns<K, Line> = VecDeque<(K, Line)>;

impl<A: Copy + Eq, U: Copy + Eq, T> FairQueue<A, U, T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            capacity: limit,
            limit,
            len: 0,
            addresses: VecDeque::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// With no `user`, it says whether an item would be shed whoever sent it.
    pub(crate) fn would_shed(&self, address: A, user: Option<U>) -> bool {
        self.loser(address, user) == Some((address, user))
    }

    /// Drops `item`, or the newest of a longer line, if there is no room.
    pub(crate) fn push(&mut self, address: A, user: U, item: T) {
        let loser = self.loser(address, Some(user));
        line(line(&mut self.addresses, address), user).push_back(item);
        self.len += 1;
        if let Some((address, Some(user))) = loser {
            line(line(&mut self.addresses, address), user).pop_back();
            self.retain(|_| true);
        }
    }

    /// Who would lose an item if one more came. Nobody loses its only one while another has two.
    fn loser(&self, address: A, user: Option<U>) -> Option<(A, Option<U>)> {
        if self.len < self.capacity {
            return None;
        }
        let (mut at_address, mut own, mut others) = (1, 1, Vec::new());
        for (other, users) in &self.addresses {
            let is_near = *other == address;
            let all =
                users.iter().map(|(_, items)| items.len()).sum::<usize>() + usize::from(is_near);
            if is_near {
                at_address = all;
            }
            for (who, items) in users {
                match is_near && Some(*who) == user {
                    true => own += items.len(),
                    false => others.push(((*other, Some(*who)), all, items.len())),
                }
            }
        }
        // Of equals the last is the greatest, so the newcomer displaces none of them.
        let lines = others
            .into_iter()
            .chain([((address, user), at_address, own)]);
        let (loser, _, items) = lines.max_by_key(|&(_, all, items)| (items > 1, all, items))?;
        (items > 1 || self.len >= self.limit).then_some(loser)
    }

    pub(crate) fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        self.len = 0;
        self.addresses.retain_mut(|(_, users)| {
            users.retain_mut(|(_, items)| {
                items.retain(&keeps);
                self.len += items.len();
                !items.is_empty()
            });
            !users.is_empty()
        });
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = take_turn(&mut self.addresses, |users| {
            take_turn(users, VecDeque::pop_front)
        })?;
        self.len -= 1;
        Some(item)
    }
}

/// The line of `key`. A new one has the last turn.
fn line<K: Eq, L: Default>(turns: &mut Turns<K, L>, key: K) -> &mut L {
    let found = turns.iter().position(|(other, _)| *other == key);
    let index = found.unwrap_or_else(|| {
        turns.push_back((key, L::default()));
        turns.len() - 1
    });
    &mut turns[index].1
}

fn take_turn<K, I, T>(
    turns: &mut Turns<K, VecDeque<I>>,
    take: impl FnOnce(&mut VecDeque<I>) -> Option<T>,
) -> Option<T> {
    let (key, mut line) = turns.pop_front()?;
    let item = take(&mut line);
    if !line.is_empty() {
        turns.push_back((key, line));
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(mut queue: FairQueue<char, u32, u32>) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop()).collect()
    }

    #[test]
    fn a_polite_client_displaces_a_flooder_and_is_served_next() {
        let mut queue = FairQueue::new(4);
        (0..100).for_each(|number| queue.push('f', 0, number));
        assert!(queue.would_shed('f', Some(0)) && !queue.would_shed('p', Some(0)));
        queue.push('p', 0, 777);
        assert_eq!(drain(queue), [0, 777, 1, 2]);
    }

    #[test]
    fn a_flooder_with_many_keys_gets_no_more_turns_and_no_more_room() {
        let mut queue = FairQueue::new(4);
        (0..100).for_each(|number| queue.push('f', number, number));
        assert!(queue.would_shed('f', None) && !queue.would_shed('p', None));
        queue.push('p', 0, 777);
        assert_eq!(drain(queue), [0, 777, 1, 2]);
    }

    #[test]
    fn two_flooders_end_with_equal_shares() {
        let mut queue = FairQueue::new(6);
        (0..100).for_each(|_| queue.push('a', 0, 1));
        (0..100).for_each(|_| queue.push('b', 0, 2));
        assert_eq!(drain(queue), [1, 2, 1, 2, 1, 2]);
    }

    #[test]
    fn a_crowd_of_single_queries_is_served_in_order_up_to_the_bound() {
        let mut queue = FairQueue::new(3);
        ('a'..='z')
            .zip(0..)
            .for_each(|(client, number)| queue.push(client, 0, number));
        assert_eq!(drain(queue), [0, 1, 2]);
    }

    #[test]
    fn a_query_whose_client_has_gone_does_not_keep_out_its_retry() {
        let mut queue = FairQueue::new(1);
        queue.push('a', 0, 1);
        queue.retain(|&item| item != 1);
        queue.push('a', 0, 2);
        assert_eq!(drain(queue), [2]);
    }

    /// Each second, every user sends 16 queries and the server answers 14.
    #[test]
    fn in_a_crowd_every_user_is_answered_within_one_round() {
        for (users, addresses) in [(30, 30), (100, 100), (100, 1), (100, 10)] {
            let mut queue = FairQueue::new(512);
            queue.capacity = 28;
            let mut answered = vec![0; users];
            for second in 1..=30 {
                for user in 0..users {
                    (0..16).for_each(|_| queue.push(user % addresses, user, user));
                }
                assert!(queue.len <= users.max(28), "the surplus is shed");
                (0..14).for_each(|_| answered[queue.pop().unwrap()] = second);
                let longest = second - answered.iter().min().unwrap();
                assert!(longest <= users.div_ceil(14), "{users} users, {longest} s");
            }
        }
    }
}
