"""Three employers measure their gender pay gap together. None sees another's salaries."""

import tercet as tc

employers = tc.hosts("bank", "retailer", "utility")
mpc = tc.replicated(*employers)

CATEGORIES = {"grade": ["junior", "senior", "manager", "director"], "gender": ["woman", "man"]}


@tc.computation(on=mpc, inputs={host.name: tc.Input(host, bound=1e6) for host in employers})
def survey(bank, retailer, utility, min_size=10):
    staff = tc.concat([bank, retailer, utility])
    groups = staff.group_by(["grade", "gender"], categories=CATEGORIES, min_size=min_size)
    pay = groups.agg(people="count", median=("salary", "median"))
    women, men = (staff.filter(staff["gender"] == x)["salary"].mean() for x in ("woman", "man"))
    return tc.reveal({"pay": pay, "gap": 1 - women / men}, to=employers)
