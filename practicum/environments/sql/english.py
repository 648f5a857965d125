"""General English about names and values: what selects tables, finds values, and varies a question's wording."""

import re
import unicodedata
from collections import defaultdict

STOP_WORDS = frozenset(
    """a about above after all also among an and any are as at average be before below between both but by can count
    did different distinct do does each either every fewer find first for from give greater had has have higher highest
    how i in is it its largest last least less list lower lowest many maximum me mean minimum more most much name named
    never no none not number of on one only or order other over per please return same show smallest some sort sorted
    sum tell than that the their them there these they this those three to top total two under unique us was were what
    when where which who whose with without yes you""".split()
)
ABBREVIATIONS = dict(
    pair.strip().split(" ", 1)
    for pair in """abbr abbreviation, acc account, acct account, addr address, alt altitude, amt amount, apt apartment,
    arr arrival, avg average, bal balance, bdate birth date, bldg building, cat category, cnt count, co company,
    crs course, ctry country, curr currency, cust customer, dep departure, dept department, desc description,
    descr description, dest destination, dir direction, dist distance, dob date of birth, doc document, dt date,
    dur duration, emp employee, enr enrollment, exp experience, fac faculty, fname first name, freq frequency,
    govt government, grp group, hq headquarters, hr hour, hrs hours, ht height, img image, indep independence,
    info information, inst institution, inv invoice, lang language, lat latitude, len length, lname last name,
    lng longitude, loc location, lon longitude, lvl level, max maximum, mfr manufacturer, mgr manager, min minimum,
    mname middle name, mo month, msg message, nbr number, no number, num number, ord order, org organization,
    pct percentage, ph phone, pop population, pos position, precip precipitation, prod product, prof professor,
    pts points, qty quantity, ref reference, rev revenue, sal salary, sched scheduled, sec section, seq sequence,
    src source, stu student, tel telephone, temp temperature, tot total, txn transaction, univ university, val value,
    visib visibility, vol volume, wt weight, yr year, yrs years""".split(",")
)
_SYNONYMS = """account/profile, address/street address, airline/carrier, amount/sum/quantity, area/size,
    artist/performer, attendance/audience/turnout, author/writer, birth date/date of birth/birthday, brand/make,
    budget/funding, capacity/size, car/vehicle/automobile, category/type/kind/class/sort, cell/mobile, city/town,
    college/university/school, color/colour, comment/note/remark, company/firm/business, competition/contest,
    cost/price/charge/fee, country/nation, course/class, customer/client/buyer, date/day, department/division,
    description/details/explanation, destination/target, doctor/physician, duration/length, earnings/income/revenue,
    email/email address/e-mail, employee/worker/staff member, end/finish, film/movie, first name/given name/forename,
    founded/established/opened, gender/sex, genre/style, grade/mark, headquarters/head office, hometown/home city,
    hospital/clinic, id/identifier, instructor/teacher/lecturer, job/occupation/profession,
    last name/family name/surname, level/tier, location/place/site, manufacturer/maker/producer, match/game,
    method/way/means, nationality/citizenship/country, order/purchase, organization/institution, origin/source,
    outcome/result, people/persons/individuals, percentage/percent/share, person/individual,
    phone/phone number/telephone, plane/aircraft/airplane, player/athlete, population/number of people/residents,
    product/item/article, quantity/number of units, rank/ranking/position, rating/score, region/area/zone,
    role/position/function, salary/pay/wage, ship/vessel/boat, shop/store, song/track, speed/velocity,
    start/beginning, state/province, status/state/condition, student/pupil, supplier/vendor/provider,
    theme/topic/subject, user/member, venue/place, zip/postal code/postcode/zip code"""
SYNONYMS: dict[str, list[str]] = defaultdict(list)
for _group in (group.strip().split("/") for group in _SYNONYMS.split(",")):
    for _phrase in _group:
        SYNONYMS[_phrase] += [other for other in _group if other != _phrase]
SYNONYMS = {**SYNONYMS, "title": ["name"]}
DEMONYMS = dict(
    pair.strip().split(" ", 1)[::-1]
    for pair in """African Africa, American United States, American USA, Asian Asia, Australian Australia,
    Brazilian Brazil, British United Kingdom, British UK, Canadian Canada, Chinese China, Danish Denmark,
    Dutch Netherlands, European Europe, Finnish Finland, French France, German Germany, Greek Greece, Indian India,
    Irish Ireland, Italian Italy, Japanese Japan, Mexican Mexico, Norwegian Norway, Polish Poland, Russian Russia,
    Spanish Spain, Swedish Sweden, Swiss Switzerland, Turkish Turkey""".split(",")
)  # by place
SEXES = {"f": "female", "m": "male", "female": "female", "male": "male"}
_UNCOUNTED = {"data", "equipment", "information", "news", "people", "staff", "weather", "series", "population"}


def words(name: str) -> list[str]:
    """`dep_delay`, `DepDelay` and `Dep Delay` all give ["dep", "delay"]."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower()) or [name]


def folded(text: str) -> list[str]:
    """Its words, without case or accents."""
    return re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold())))


def singular(word: str) -> str:
    if word.rpartition(" ")[2] in _UNCOUNTED:
        return word
    for ending, replacement in ((r"(?<!mov)ies$", "y"), (r"(?<=ss|sh|ch)es$|(?<=x)es$", ""), (r"(?<![sui])s$", "")):
        if re.search(ending, word):
            return re.sub(ending, replacement, word)
    return word


def plural(phrase: str) -> str:
    head, of, rest = phrase.partition(" of ")
    if singular(head) != head or head.rpartition(" ")[2] in _UNCOUNTED or re.search(r"(ed|\bby|\bto|\d)$", head):
        return phrase
    if re.search(r"[^aeiou]y$", head):
        return f"{head[:-1]}ies{of}{rest}"
    return f"{head}{'es' if re.search(r'(s|x|ch|sh)$', head) else 's'}{of}{rest}"


def meanings(name: str) -> set[str]:
    """The words that someone might use for a name, in the singular."""
    own = [part for word in words(name) for part in (word, *ABBREVIATIONS.get(word, "").split())]
    others = [part for word in own for other in SYNONYMS.get(singular(word), []) for part in other.split()]
    return {singular(word) for word in own + others}
