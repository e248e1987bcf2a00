"""Seeded random templates. Most operands have the right type, so many templates get past their first operation."""

import random
import re

VARIABLES = {
    "s": "  Héllo, wORLD-wide\tß\n\n<b>'x'</b> ",
    "csv": "a,b,,C,a",
    "n": 7,
    "f": -2.5,
    "nil": None,
    "numbers": [3, -1, 2.5, 0, 3, True],
    "words": ["b", "A", "", "a", "É", "10"],
    "d": {"b": 1, "A": [1.0, None, "q\"'"], "items": "x", "pop": 2, "c": {}},
    "rows": [{"k": "x", "v": 2, "in": {"z": 1}}, {"k": "Y", "v": 1}, {"k": "x", "v": None}],
}

# In a rule, $S, $I, $N, $L, $D, $B and $A stand for a string, an integer, a number, a list, a dict, a boolean and
# any value. Rules are separated by " ; ".
LEAVES = {
    "S": r"""s ; csv ; '' ; 'a' ; ',' ; ' ' ; "it's" ; 'é\n' ; '12' ; ' -1_0.5e1 ' ; 'ab cd' ; 'k' ; 'nan' ; 'A\r\nb' ;
        'b'""",
    "I": "n ; 0 ; 1 ; 2 ; 3 ; (0 - n) ; (n - 8) ; 12 ; true",
    "N": "n ; f ; 0 ; 2 ; 0.1 ; 1e16 ; 1.5e-5 ; 2.675 ; 0.0 ; 1234567.5 ; false ; 1234567",
    "L": "numbers ; words ; rows ; [] ; (1, 'a') ; range(4) ; [[2, 1], [1, 3]]",
    "D": "d ; {} ; rows[0] ; {1: 'a', none: 2.0, 1.0: 'b'}",
    "B": "true ; false",
    "A": "nil ; missing ; s ; n ; f ; d ; words ; '' ; 0 ; []",
}
RULES = {
    "S": """$S + $S ; $A ~ $A ; $S * $I ; $S[$I] ; $S[$I:] ; $S[:$I] ; $S[$I:$I:$I] ; $S[::-1] ; $A | string ;
        $A | trim ; $S | trim($S) ; $A | upper ; $A | lower ; $A | title ; $A | capitalize ; $S | center($I) ; $A | e ;
        $S | safe ; $S | forceescape ; $A | replace($S, $A) ; $S | replace($S, $S, $I) ; $S | indent ;
        $S | indent($I, $B, $B) ; $S | indent($S, blank=$B) ; $S | truncate($I, $B, $S, $I) ; $L | join ;
        $L | join($S) ; $L | join($S, 'k') ; $A | tojson ; $A | tojson(indent=$I) ; $A | tojson($B, $S, sort_keys=$B) ;
        $A | tojson(separators=($S, $S)) ; $S | reverse ; $S | first ; $S | last ; $S.strip() ; $S.lstrip($S) ;
        $S.rstrip($S) ; $S.title() ; $S.capitalize() ; $S.replace($S, $S) ; $S.join($L) ; $S.removeprefix($S) ;
        $S.removesuffix($S) ; $S.zfill($I) ; $S.center($I, '*') ; $S.ljust($I) ; $S.rjust($I, $S) ; '%s' % $A ;
        '%5s|%-4.2r|%%' % ($A, $A) ; '%d %+05d %x' % ($N, $N, $I) ; '%.2f %8.1e %g' % ($N, $N, $N) ; '%(b)s' % $D ;
        '%s-%s' | format($A, $A) ; '{} {{}} {!r}'.format($A, $A) ; '{1:>6}{0:*^7}'.format($A, $A) ;
        '{x:,} {y:+08.2f}'.format(x=$N, y=$N) ; '{0[k]}{0.v}'.format($D) ; '{:.1%} {:3d} {:.2s}'.format($N, $I, $S)""",
    "I": """$I + $I ; $I - $I ; $I * $I ; $I // $I ; $I % $I ; $A | length ; $A | int ; $S | int($I) ; $S | wordcount ;
        $S.find($S) ; $S.rfind($S, $I) ; $S.find($S, $I, $I) ; $S.index($S) ; $S.count($S) ; $S.count($S, $I) ;
        $L.count($A) ; $L.index($A) ; $I | abs""",
    "N": """$I ; $N + $N ; $N - $N ; $N * $N ; $N / $N ; $N // $N ; $N % $N ; ($N | abs) ** (n - 5) ; n ** $I ; -$N ;
        +$N ; $A | float ; $S | float ; $N | abs ; $N | round ; $N | round(2) ; $N | round(1, 'ceil') ;
        $N | round(0, 'floor') ; $L | sum ; $L | sum('v', $N)""",
    "L": """[$A, $A] ; ($A,) ; $L + $L ; $L * $I ; $L[$I:] ; $L[$I:$I] ; $L[::$I] ; $A | list ; $L | sort ;
        $L | sort($B, $B) ; $L | sort(attribute='k,v') ; $L | reverse | list ; $L | unique | list ;
        $L | unique($B, 'k') | list ; $A | select | list ; $L | reject('string') | list ; $L | select('gt', $N) | list ;
        $L | select('in', $A) | list ; $L | selectattr('v') | list ; $L | rejectattr('k', 'eq', $S) | list ;
        $L | map('upper') | list ; $L | map('default', $A, $B) | list ; $L | map(attribute='in.z', default=$A) | list ;
        $L | map(attribute=$I) | list ; $L | batch(2, $A) | list ; $D | dictsort ; $D | dictsort($B, 'value', $B) ;
        $A | items | list ; $D.items() ; $D.keys() ; $D.values() ; $S.split() ; $S.split($S) ; $S.split(none, $I) ;
        $S.rsplit($S, $I) ; $S.rsplit(maxsplit=$I) ; $S.splitlines($B) ; $S.partition($S) ; $S.rpartition($S) ;
        range($I, $I, $I) | list""",
    "D": "{$A: $A, $S: $A} ; dict($D, b=$A) ; dict($L) ; $D.copy()",
    "B": """$A == $A ; $A != $A ; $A < $A ; $S >= $S ; $L <= $L ; $N < $N <= $N ; $A in $A ; $S in $S ; $A not in $L ;
        $A in $D ; not $A ; $A is defined ; $A is not none ; $A is string ; $A is mapping ; $A is iterable ;
        $A is sequence ; $A is number ; $A is integer ; $A is float ; $A is boolean ; $A is true ; $A is callable ;
        $A is escaped ; $A is sameas false ; $N is odd ; $N is divisibleby $I ; $A is lower ; $A is upper ;
        $S.startswith($S) ; $S.endswith(($S, $S)) ; $S.startswith($S, $I) ; $S.isdigit() ; $S.isalpha() ;
        $S.isspace()""",
    "A": """$S ; $S ; $N ; $L ; $L ; $D ; $B ; $A and $A ; $A or $A ; $A if $A ; $A if $A else $A ; $A[$A] ; $L[$I] ;
        $A.k ; $D[$S] ; $D.pop ; $D['pop'] ; $D.get($A) ; $D.get($S, $A) ; $A | default($A) ; $A | d($A, true) ;
        $A | first ; $A | last ; $L | min ; $L | max($B) ; $L | max(attribute='v') ; $A | attr('k') ;
        $L | select | first""",
}
STATEMENTS = """{{ $V }}, ; {{ $V }}, ; {% set $V = $E %} ; {% set $V = $E %} ; {% set x, y = $E, $E %} ;
    {% set ns.a = $E %} ; {{ ns.a }} ; {% if $E %}$T{% endif %} ; {% if $E %}$T{% elif $E %}$T{% else %}$T{% endif %} ;
    {% for $V in [1, 2] %}$T{% endfor %} ; {% for $V in [0, 1, 2] if $E %}{{ loop.last }}$T{% else %}$T{% endfor %} ;
    {% for i in 'ab' %}$T{% if $E %}{% break %}{% elif $E %}{% continue %}{% endif %}$T{% else %}!{% endfor %} ;
    {% set $V %}$T{% endset %} ; {% filter upper %}$T{% endfilter %} ; {% with $V = $E %}$T{% endwith %} ;
    {% macro m($V=$E) %}$T{% endmacro %}$T{{ m() }}{{ m($E) }} ; {% call($V) twice() %}$T{% endcall %}"""
PRELUDE = "{% set ns = namespace(a=0) %}{% macro twice() %}{{ caller(1) }}{{ caller(0) }}{% endmacro %}"
TAGS = "{%~ if n ~%}$W{%~ endif ~%} ; {{~ n ~}} ; {#~ c ~#} ; {%~ raw ~%}$W{{ x }}$W{%~ endraw ~%}"


class TemplateGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, rules):
        return self.rng.choice(re.split(r" ;\s+", rules))

    def expression(self, kind, depth):
        if self.rng.random() < 0.04:
            kind = "A"
        if depth == 0 or self.rng.random() < 0.15:
            return f"({self.pick(LEAVES[kind])})"
        rule = self.pick(RULES[kind])
        inner = depth if rule.startswith("$") and len(rule) == 2 else depth - 1
        return "(" + re.sub(r"\$(\w)", lambda match: self.expression(match[1], inner), rule) + ")"

    def expressions(self):
        return "{{ " + self.expression(self.rng.choice("SSSINLLDBA"), self.rng.choice([1, 1, 2, 3])) + " }}"

    def statements(self, depth):
        def fill(match):
            if match[1] == "T":
                return self.statements(depth - 1) if depth else "{{ x }}{{ n }}"
            return self.pick("x ; y ; n" if match[1] == "V" else "x ; y ; n ; ns.a ; 0 ; 5 ; not x")

        return "".join(re.sub(r"\$(\w)", fill, self.pick(STATEMENTS)) for _ in range(self.rng.randint(1, 3)))

    def scopes(self):
        return PRELUDE + self.statements(2) + "{{ x }}{{ y }}{{ n }}"

    def spaces(self):
        def blank(_):
            return "".join(self.rng.choices([" ", "\t", "\n", "\n", "\r\n", "a", "\xa0"], k=self.rng.randint(0, 3)))

        source = re.sub(r"\$W", blank, "$W".join(["", self.pick(TAGS), self.pick(TAGS), ""]))
        return re.sub("~", lambda _: self.rng.choice(["", "", "", "", "-", "-", "+"]), source)
