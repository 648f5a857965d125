"""Finds near-duplicate episodes: MinHash proposes pairs, and their exact overlap decides."""

_BANDS, _ROWS = 8, 4  # a pair that overlaps by 0.8 shares a band 98 times in 100

# Of the episodes in `unique_ones`, those with an earlier one that is nearly the same. Tool results and the system
# message are left out: episodes share those whatever they do.
NEAR_DUPLICATES = f"""
with texts as (
    select file_row_number as position, id, regexp_extract_all(lower(array_to_string(
        [m ->> 'content' for m in json_extract(prompt, '$[*]') if (m ->> 'role') = 'user']
        || flatten([[c.message ->> 'content'] || (c.message ->> '$.tool_calls[*].function.arguments') for c in calls]),
    ' ')), '[\\pL\\pN_]+|[<>=]') as words
    from episodes where file_row_number in (select position from unique_ones where reason is null)
), sets as materialized (
    select position, id, list_distinct([hash(words[i : i + 2]) for i in range(1, greatest(len(words) - 1, 2))]) as grams
    from texts
), buckets as (
    select position, first(position) over (
        partition by band, hash([list_min([hash(xor(g, hash(band, k))) for g in grams]) for k in range({_ROWS})])
        order by id, position
    ) as earliest
    from sets, range({_BANDS}) as bands(band)
), pairs as (
    select distinct position, earliest from buckets where position != earliest
)
select pairs.position
from pairs join sets ours using (position) join sets theirs on theirs.position = earliest
where len(list_intersect(ours.grams, theirs.grams)) >= $overlap * len(list_distinct(ours.grams || theirs.grams))
"""
